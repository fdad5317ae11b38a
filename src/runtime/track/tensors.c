#include "runtime/track/tensors.h"

#include "base/caches.h"
#include "runtime/core/training.h"
#include "trace/tensors.h"

#include <inttypes.h>

/* Under Python, the native frames add nothing but who asked the allocator, such as cuBLAS. */
#define NATIVE_FRAMES_UNDER_PYTHON 7

enum source {
    UNSEEN,
    REPORTED,    /* by PyTorch's caching allocator */
    FROM_DRIVER, /* under cudaMallocAsync, or with caching off */
    GIVEN_UP
};

/* Under the device's lock. */
static struct VP_OWN_CACHE_LINE state {
    _Atomic enum source source;
    bool has_ordered_tensors;
} states[VP_MOST_DEVICES];

static struct state *state_of(const struct vp_device *device)
{
    return &states[device->facts.ordinal];
}

static struct vp_site *site_here(const struct vp_device *device, bool wants_all_frames)
{
    static VP_THREAD_LOCAL bool lacks_python;
    int ordinal = device->facts.ordinal;
    struct vp_pass pass = vp_training_poll(true);
    if (vp_settings.trace != VP_TRACE_STACKS)
        return vp_site_without_stack(ordinal, VP_KIND_TENSOR);
    bool takes_all = wants_all_frames || pass.runs_here || lacks_python;
    struct vp_site *site =
        vp_site_under(ordinal, VP_KIND_TENSOR,
                      takes_all ? VP_MOST_FRAMES : NATIVE_FRAMES_UNDER_PYTHON, pass.caller);
    lacks_python = !site->python_count;
    return lacks_python && !takes_all ? vp_site_here(ordinal, VP_KIND_TENSOR) : site;
}

/* Here and below, under the device's lock. */
static void set_gauges(struct vp_device *device, uint64_t tensor_bytes, uint64_t reserved_bytes)
{
    struct vp_account *account = &device->account;
    uint64_t before = account->gauges.tensor + account->gauges.framework_cached;
    reserved_bytes = vp_max(reserved_bytes, tensor_bytes);
    account->has_tensors = account->observes_all = true;
    vp_account_set_tensors(account, tensor_bytes, reserved_bytes);
    if (vp_tracing && reserved_bytes != before)
        vp_trace_reserved(device->facts.ordinal, reserved_bytes);
}

VP_RARE static void give_up(struct vp_device *device)
{
    state_of(device)->source = GIVEN_UP;
    device->account.has_tensors = false;
    if (vp_tracing)
        vp_trace_give_up_tensors(device->facts.ordinal);
}

/* Returns whether the report is to be recorded. */
static bool accept(struct vp_device *device, int64_t bytes, uint64_t allocated, uint64_t reserved)
{
    if (state_of(device)->source == UNSEEN)
        state_of(device)->source = REPORTED;
    if (state_of(device)->source != REPORTED)
        return false;
    if (device->account.gauges.tensor + (uint64_t)bytes != allocated) {
        give_up(device);
        return false;
    }
    set_gauges(device, allocated, reserved);
    return true;
}

static void warn_if_given_up(const struct vp_device *device)
{
    if (state_of(device)->source == GIVEN_UP)
        VP_WARN_ONCE("this PyTorch's total of tensors differs from the sum of what it reports, so "
                     "tensors are not shown for device %d",
                     device->facts.ordinal);
}

void vp_tensors_note(struct vp_device *device, uint64_t address, int64_t bytes, uint64_t allocated,
                     uint64_t reserved)
{
    struct vp_site *site = NULL;
    if (vp_tracing && bytes > 0)
        site = site_here(device, false);
    else if (vp_tracing)
        vp_training_poll(false);

    vp_lock(&device->lock);
    bool is_accepted = accept(device, bytes, allocated, reserved);
    if (is_accepted && site)
        vp_trace_tensor_alloc(site, address, (uint64_t)bytes);
    else if (is_accepted && vp_tracing && bytes)
        vp_trace_tensor_free(device->facts.ordinal, address);
    vp_unlock(&device->lock);
    if (!is_accepted)
        warn_if_given_up(device);
}

struct vp_site *vp_tensors_note_error(struct vp_device *device, uint64_t requested_bytes,
                                      uint64_t allocated, uint64_t reserved)
{
    struct vp_site *site = vp_tracing ? site_here(device, true) : NULL;
    vp_lock(&device->lock);
    bool is_accepted = accept(device, 0, allocated, reserved);
    if (is_accepted && site)
        vp_trace_tensor_error(site, requested_bytes);
    vp_unlock(&device->lock);
    if (!is_accepted)
        warn_if_given_up(device);
    return site;
}

static void follow_driver(struct vp_device *device, const struct vp_change *change)
{
    const struct vp_gauges *gauges = &device->account.gauges;
    struct vp_site *site = change->site;
    bool is_tensor = site && site->cache == vp_pytorch;
    uint64_t added = is_tensor ? vp_excess(change->after.live, change->before.live) : 0;
    uint64_t removed = is_tensor ? vp_excess(change->before.live, change->after.live) : 0;
    if (is_tensor && site->kind == VP_KIND_STREAM_ORDERED)
        state_of(device)->has_ordered_tensors = true;
    uint64_t tensor_bytes = gauges->tensor + added - removed;
    /* The driver's pool is then PyTorch's cache. */
    uint64_t idle = state_of(device)->has_ordered_tensors ? vp_driver_idle(gauges) : 0;
    set_gauges(device, tensor_bytes, tensor_bytes + idle);
    if (added)
        vp_trace_tensor_alloc(site, change->key, added);
    else if (removed)
        vp_trace_tensor_free(device->facts.ordinal, change->key);
}

static void follow_cache(struct vp_device *device, const struct vp_change *change)
{
    const struct vp_gauges *gauges = &device->account.gauges;
    const struct vp_site *site = change->site;
    bool has_stack = site && site->native_count;
    bool is_expandable = has_stack && change->mapped_at;
    if (has_stack && (site->cache != vp_pytorch || (site->kind != VP_KIND_BLOCK && !is_expandable)))
        return;
    uint64_t before = is_expandable ? change->before.mapped : change->before.live;
    uint64_t after = is_expandable ? change->after.mapped : change->after.live;
    if (has_stack && before != after)
        vp_trace_segment(device->facts.ordinal, is_expandable ? change->mapped_at : change->key,
                         vp_max(before, after), is_expandable, after > before);
    /* Growth is reported with the tensor that needed it. Without stacks, any free is taken for
     * PyTorch's until its next report. */
    if (device->account.has_tensors && before > after)
        set_gauges(device, gauges->tensor,
                   vp_excess(gauges->tensor + gauges->framework_cached, before - after));
}

void vp_tensors_observe(struct vp_device *device, const struct vp_change *change)
{
    const struct vp_site *site = change->site;
    bool is_pytorchs = site && site->cache == vp_pytorch;
    if (!vp_settings.tensors || change->cause == VP_CAUSE_SLEEP ||
        (!is_pytorchs && !device->account.has_tensors))
        return;
    if (state_of(device)->source == UNSEEN && is_pytorchs &&
        (site->kind == VP_KIND_STREAM_ORDERED ||
         (site->kind == VP_KIND_BLOCK && vp_pytorch_caches_nothing())))
        state_of(device)->source = FROM_DRIVER;
    if (state_of(device)->source == FROM_DRIVER)
        follow_driver(device, change);
    else if (state_of(device)->source != GIVEN_UP)
        follow_cache(device, change);
}
