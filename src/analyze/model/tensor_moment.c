#include "analyze/model/tensor_moment.h"

#include <stdlib.h>

const char *vp_phase_name(enum vp_phase phase)
{
    static const char *const names[] = {NULL, "setup", "forward", "loss", "backward", "optimizer"};
    return names[phase];
}

void vp_tensor_moment_free(struct vp_tensor_moment *moment)
{
    vp_holders_free(&moment->holders);
    free(moment->segments);
    free(moment->blocks);
    *moment = (struct vp_tensor_moment){0};
}
