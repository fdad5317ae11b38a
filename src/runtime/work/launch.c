#include "runtime/work/launch.h"

#include "runtime/alloc/retry.h"
#include "runtime/core/errors.h"

atomic_int vp_launch_detours;

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_SOLE_CONTEXT);
static atomic_int living_contexts;

bool vp_quick_launch_may_repeat(struct vp_context *context, uint64_t given_back, CUresult result)
{
    struct vp_retry retry = vp_retry_call(context->device->bit);
    retry.given_back = given_back;
    return vp_retry_again(&retry, result);
}

CUresult vp_quick_launch_fail(struct vp_context *context, CUresult result)
{
    context->activity.returned++;
    vp_hook_depth = 0;
    return vp_note_result(result);
}

void vp_quick_launch_learn(struct vp_context *context, const void *kernel)
{
    if (living_contexts != 1 || context->kind == VP_CONTEXT_GREEN ||
        vp_settings.timing == VP_TIMING_ALL)
        return;
    *vp_known_kernel_slot(context, kernel) = kernel;
    if (vp_process_page->sole_context)
        return;
    vp_lock(&lock);
    if (living_contexts == 1 && context->alive)
        vp_process_page->sole_context = context;
    vp_unlock(&lock);
}

void vp_quick_launch_note_current(CUcontext handle)
{
    static atomic_bool met_stranger;
    if (living_contexts && !met_stranger && !vp_context_find(handle) &&
        !atomic_exchange(&met_stranger, true))
        vp_launch_detours++;
}

void vp_quick_launch_count_context(int change)
{
    vp_lock(&lock);
    living_contexts += change;
    vp_process_page->sole_context = NULL;
    vp_unlock(&lock);
}

uint64_t vp_quick_launch_take_count(struct vp_device *device)
{
    uint64_t before = device->counted_launches;
    device->counted_launches = 0;
    VP_EACH_CONTEXT (context, device)
        device->counted_launches += context->activity.launched;
    return device->counted_launches - before;
}

void vp_quick_launch_forget_kernels(struct vp_context *context)
{
    for (size_t slot = 0; slot < 1 << VP_KNOWN_KERNEL_BITS; slot++)
        atomic_store_explicit(&context->known_kernels[slot], NULL, memory_order_relaxed);
}
