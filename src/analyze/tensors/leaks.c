#include "analyze/tensors/leaks.h"

#include <stdlib.h>

struct vp_tensor_leaks {
    struct vp_model *model;
    const struct vp_process *process;
    const struct vp_device *device;
};

struct vp_tensor_leaks *vp_tensor_leaks_begin(struct vp_model *model,
                                              const struct vp_process *process,
                                              const struct vp_device *device)
{
    struct vp_tensor_leaks *leaks = vp_model_allocate(sizeof *leaks);
    *leaks = (struct vp_tensor_leaks){model, process, device};
    return leaks;
}

void vp_tensor_leaks_restart(struct vp_tensor_leaks *leaks, const struct vp_tensor_state *state)
{
    (void)leaks, (void)state;
}

void vp_tensor_leaks_take(struct vp_tensor_leaks *leaks, const struct vp_tensor_event *event)
{
    (void)leaks, (void)event;
}

void vp_tensor_leaks_finish(struct vp_tensor_leaks *leaks, const struct vp_tensor_levels *levels)
{
    (void)levels;
    free(leaks);
}
