#include "runtime/work/launch.h"

#include "runtime/sync/capture.h"
#include "runtime/sync/idle.h"
#include "runtime/track/code_size.h"

/* It counts only while it is the one living context. */
static _Atomic(struct vp_context *) sole_context;
static atomic_bool has_met_stranger;

VP_HOT struct vp_context *vp_launch_begin(const void *kernel)
{
    struct vp_context *context = sole_context;
    if (!context || !context->alive || vp_living_contexts != 1 || vp_captures || has_met_stranger ||
        !vp_code_is_known(context, (uintptr_t)kernel))
        return NULL;
    vp_submission_begin(context);
    return context;
}

CUresult vp_launch_end(struct vp_context *context, CUresult result)
{
    vp_submission_end(context);
    if (result == CUDA_SUCCESS)
        context->device->operations++;
    return result;
}

void vp_launch_learn(struct vp_context *context)
{
    if (vp_living_contexts == 1 && context->kind != VP_CONTEXT_GREEN &&
        vp_settings.timing != VP_TIMING_ALL)
        sole_context = context;
}

void vp_launch_leave_context(void)
{
    if (sole_context)
        vp_context_current(); /* it adopts a stranger that the fast path has used */
}

void vp_launch_enter_context(CUcontext handle)
{
    if (vp_living_contexts && !has_met_stranger && !vp_context_find(handle))
        has_met_stranger = true;
}
