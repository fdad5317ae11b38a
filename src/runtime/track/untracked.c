#include "runtime/track/untracked.h"

#include "runtime/core/guard.h"
#include "runtime/track/driver_pools.h"
#include "stats/untracked_estimate.h"

/* Under the device's lock. */
static struct reading {
    struct vp_untracked_estimate estimate;
    uint64_t context_changes; /* the census's count of them */
} readings[VP_MOST_DEVICES];

static uint64_t code_bytes[VP_MOST_CONTEXTS];

static const struct vp_untracked unmeasured = {VP_UNMEASURED, VP_UNMEASURED, VP_UNMEASURED, false};

static struct reading *reading_of(const struct vp_device *device)
{
    return &readings[device->facts.ordinal];
}

void vp_untracked_add_device(struct vp_device *device)
{
    reading_of(device)->estimate.untracked = unmeasured;
}

struct vp_untracked vp_untracked_of(const struct vp_device *device)
{
    return reading_of(device)->estimate.untracked;
}

bool vp_untracked_is_stale(const struct vp_device *device)
{
    return reading_of(device)->context_changes != vp_context_census(device)->changes;
}

uint64_t vp_untracked_code_bytes(const struct vp_device *device)
{
    uint64_t bytes = 0;
    VP_EACH_CONTEXT (context, device)
        bytes += code_bytes[context->index];
    return bytes;
}

/* The last reading is kept current, since the next may be a while. */
void vp_untracked_add_code(const struct vp_context *context, int64_t bytes)
{
    struct vp_untracked *untracked = &reading_of(context->device)->estimate.untracked;
    uint64_t change = bytes < 0 ? -vp_min(code_bytes[context->index], -bytes) : (uint64_t)bytes;
    code_bytes[context->index] += change;
    if (untracked->bytes != VP_UNMEASURED && (int64_t)(untracked->code + change) >= 0) {
        untracked->bytes += change;
        untracked->code += change;
    }
}

void vp_untracked_end_context(struct vp_context *context)
{
    vp_lock(&context->device->lock);
    code_bytes[context->index] = 0;
    vp_unlock(&context->device->lock);
}

/* Under the device's lock. */
static uint64_t stamp_of(const struct vp_device *device, int own_calls)
{
    bool agree = device->calls_in_flight == own_calls && !vp_leaving_bytes(device);
    return agree ? device->generation + 1 : 0;
}

uint64_t vp_ledger_stamp(struct vp_device *device, int own_calls)
{
    vp_driver_pools_refresh(device);
    vp_lock(&device->lock);
    uint64_t stamp = stamp_of(device, own_calls);
    vp_unlock(&device->lock);
    return stamp;
}

static uint64_t device_bytes(struct vp_device *device, const struct vp_nvml_card *card)
{
    size_t free_bytes, total;
    uint64_t bytes = vp_nvml_device_bytes(card);
    if (bytes == VP_UNMEASURED && vp_device_ask_memory(device, &free_bytes, &total))
        bytes = vp_excess(total, free_bytes);
    return bytes;
}

static struct vp_byte_range end_range(struct vp_device *device)
{
    vp_driver_pools_refresh_all(device);
    vp_lock(&device->lock);
    struct vp_byte_range range = vp_taken_range(device);
    vp_unlock(&device->lock);
    return range;
}

bool vp_untracked_read(struct vp_device *device, const struct vp_nvml_card *card,
                       void (*note_others)(struct vp_device *, const struct vp_others *))
{
    vp_driver_pools_refresh_all(device);
    vp_lock(&device->lock);
    uint64_t stamp = stamp_of(device, 0), owned = device->account.gauges.owned;
    uint64_t context_changes = vp_context_census(device)->changes;
    bool has_context = vp_context_census(device)->count > 0;
    vp_taken_range(device);
    vp_unlock(&device->lock);
    struct vp_others others;
    uint64_t used = vp_nvml_process_bytes(card, has_context, device->facts.mps, owned, &others);
    struct vp_byte_range ours = end_range(device);
    /* A figure below our own is some other process's, or leaves shared memory out. */
    bool of_process = used != VP_UNMEASURED && used >= ours.least;
    if (!of_process) {
        used = device_bytes(device, card);
        ours = end_range(device);
    }

    vp_lock(&device->lock);
    struct vp_untracked_estimate *estimate = &reading_of(device)->estimate;
    struct vp_untracked_reading now = {vp_excess(used, ours.most),
                                       vp_excess(used, ours.least),
                                       vp_untracked_code_bytes(device),
                                       of_process,
                                       has_context,
                                       vp_untracked_is_stale(device)};
    bool is_settled = context_changes == vp_context_census(device)->changes;
    if (used == VP_UNMEASURED)
        estimate->untracked = unmeasured;
    else if (stamp && stamp_of(device, 0) == stamp)
        vp_untracked_take_exact(estimate, now);
    else if (is_settled)
        is_settled = vp_untracked_take_range(estimate, now);
    reading_of(device)->context_changes = context_changes;
    vp_unlock(&device->lock);
    note_others(device, &others);
    return is_settled;
}
