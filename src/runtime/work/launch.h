/* A launch's short way: for a kernel that has been launched before, in a process with one context,
 * while nothing captures or holds submissions back. It asks the driver nothing, and takes no lock.
 */
#ifndef VP_RUNTIME_WORK_LAUNCH_H
#define VP_RUNTIME_WORK_LAUNCH_H

#include "runtime/core/device.h"
#include "runtime/core/process.h"

/* Raise it around whatever a launch must heed, before looking at any context's activity. */
extern atomic_int vp_launch_detours;

static inline _Atomic(const void *) *vp_known_kernel_slot(struct vp_context *context,
                                                          const void *kernel)
{
    return &context->known_kernels[(uint32_t)(uintptr_t)kernel * UINT32_C(0x9e3779b1) >>
                                   (32 - VP_KNOWN_KERNEL_BITS)];
}

/* NULL if the launch must go the general way. Else it has begun in that context. */
static inline struct vp_context *vp_quick_launch_begin(const void *kernel)
{
    struct vp_context *context = vp_process_page->sole_context;
    if (!VP_LIKELY(context && !vp_hook_depth && *vp_known_kernel_slot(context, kernel) == kernel))
        return NULL;
    context->activity.begun++;
    if (!VP_LIKELY(!vp_launch_detours)) {
        context->activity.returned++;
        return NULL;
    }
    vp_hook_depth = 1;
    return context;
}

/* `given_back` is vp_release_count before the launch. */
VP_RARE bool vp_quick_launch_may_repeat(struct vp_context *context, uint64_t given_back,
                                        CUresult result);
VP_RARE CUresult vp_quick_launch_fail(struct vp_context *context, CUresult result);

static inline CUresult vp_quick_launch_end(struct vp_context *context)
{
    context->activity.launched++;
    vp_hook_depth = 0;
    return CUDA_SUCCESS;
}

/* After a launch that went the general way, and succeeded. */
void vp_quick_launch_learn(struct vp_context *context, const void *kernel);

/* A kernel's handle can be valid in every context, so one that we do not know ends the short way.
 */
void vp_quick_launch_note_current(CUcontext handle);

/* When a context of any kind starts or ends, under its device's lock. */
void vp_quick_launch_count_context(int change);

/* Under the device's lock: how many have gone this way since it was last asked. */
uint64_t vp_quick_launch_take_count(struct vp_device *device);

void vp_quick_launch_forget_kernels(struct vp_context *context);

#endif
