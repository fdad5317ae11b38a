#include "runtime/core/context_end.h"

#include "runtime/alloc/allocation.h"
#include "runtime/alloc/pending.h"
#include "runtime/alloc/quarantine.h"
#include "runtime/core/errors.h"
#include "runtime/core/peers.h"
#include "runtime/pools/arena.h"
#include "runtime/service/session.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/fast_fence.h"
#include "runtime/track/unpooled.h"
#include "runtime/track/untracked.h"
#include "runtime/work/timer.h"

static void close_to_us(struct vp_ending *ending)
{
    struct vp_context *context = ending->context;
    context->closing = true;
    /* In this order, since a lone fence can turn into a pin. */
    while (vp_lone_fences_remain(context->device, context) || context->pins)
        vp_pause();
    ending->closed = true;
}

void vp_context_take_turn(struct vp_context *context)
{
    while (context && atomic_exchange(&context->changing, true))
        vp_pause();
    vp_memory_call_begin(context ? context->device : NULL);
}

void vp_context_end_turn(struct vp_context *context)
{
    vp_memory_call_end(context ? context->device : NULL);
    if (context)
        context->changing = false;
}

struct vp_ending vp_ending_begin(struct vp_context *context, enum vp_ending_kind kind)
{
    struct vp_ending ending = {.context = context, .kind = kind};
    vp_context_take_turn(context);
    /* Libraries release the primary all the time. Waiting for our pins then would be a new wait. */
    if (!context || (kind == VP_END_REFERENCE && context->references-- > 1))
        return ending;
    /* The runtime ends its contexts at exit, which would hide what the program still held. */
    if (vp_exiting)
        vp_session_finish();
    close_to_us(&ending);
    if (context->alive && !vp_exiting)
        vp_timer_collect(context, vp_clock_now(), VP_AT_LAST);
    return ending;
}

static bool has_ended(const struct vp_ending *ending)
{
    unsigned flags;
    int active = 1;
    const struct vp_context *context = ending->context;
    if (ending->kind == VP_END_OUTRIGHT)
        return true;
    if (context->kind != VP_CONTEXT_PRIMARY)
        return ending->closed;
    vp_driver.cuDevicePrimaryCtxGetState(context->device->facts.ordinal, &flags, &active);
    return !active;
}

static void forget(struct vp_context *context)
{
    struct vp_device *device = context->device;
    bool has_arena = vp_arena_close(context);
    vp_lock(&device->lock);
    if (atomic_exchange(&context->alive, false))
        vp_reuse_count_context(context, -1);
    context->green = NULL;
    context->syncs_memops = false;
    context->generation++;
    context->code_bytes = 0;
    memset(context->side_streams, 0, sizeof context->side_streams);
    context->spare_fence_count = 0;
    context->activity.probe = NULL;
    context->activity.probe_mark = 0;
    context->activity.drained = context->activity.begun;
    vp_timer_forget(context);
    vp_allocations_forget(context);
    vp_deferred_forget(context);
    vp_quarantine_forget(context);
    if (!device->context_count)
        vp_peers_forget(device);
    vp_unlock(&device->lock);
    if (has_arena)
        vp_arena_empty_and_open(device->arena);
    VP_EACH_DEVICE (peer, vp_exiting ? 0 : device->bit | vp_peers_indirect(device))
        vp_arena_mirror_peers(peer->arena);
    vp_unpooled_forget(context);
    vp_capture_forget(context);
}

CUresult vp_ending_finish(struct vp_ending *ending, CUresult result)
{
    struct vp_context *context = ending->context;
    if (!context)
        return result;
    if (result == CUDA_SUCCESS && has_ended(ending)) {
        if (!ending->closed)
            close_to_us(ending);
        /* A reset ends the primary, but drops no reference to it. */
        if (ending->kind == VP_END_REFERENCE || context->kind != VP_CONTEXT_PRIMARY)
            context->references = 0;
        forget(context);
    } else if (result != CUDA_SUCCESS && ending->kind == VP_END_REFERENCE) {
        context->references++;
    }
    if (context->references < 0)
        context->references = 0;
    if (ending->closed)
        context->closing = false;
    vp_context_end_turn(context);
    return result;
}
