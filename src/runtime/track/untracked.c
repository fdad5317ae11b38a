#include "runtime/track/untracked.h"

#include "runtime/core/guard.h"
#include "runtime/track/driver_pools.h"

/* Under the device's lock. */
static struct reading {
    struct vp_untracked untracked;
    uint64_t unexplained_bytes; /* untracked, and not code */
    uint64_t context_changes;   /* the census's count of them */
} readings[VP_MOST_DEVICES];

static uint64_t code_bytes[VP_MOST_CONTEXTS];

static const struct vp_untracked unmeasured = {VP_UNMEASURED, VP_UNMEASURED, VP_UNMEASURED, false};

static struct reading *reading_of(const struct vp_device *device)
{
    return &readings[device->facts.ordinal];
}

void vp_untracked_add_device(struct vp_device *device)
{
    reading_of(device)->untracked = unmeasured;
}

struct vp_untracked vp_untracked_of(const struct vp_device *device)
{
    return reading_of(device)->untracked;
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
    struct vp_untracked *untracked = &reading_of(context->device)->untracked;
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

/* Contexts are charged with what has changed, code aside, since the reading before theirs. */
static void book(struct vp_device *device, uint64_t bytes, bool of_process)
{
    struct reading *last = reading_of(device);
    uint64_t code = vp_min(vp_untracked_code_bytes(device), bytes);
    uint64_t contexts = last->untracked.contexts, unexplained = bytes - code;
    bool comparable = contexts != VP_UNMEASURED && last->untracked.of_process == of_process;
    bool contexts_changed = vp_untracked_is_stale(device);
    if (!vp_context_census(device)->count)
        contexts = 0;
    else if (contexts_changed && comparable)
        contexts = vp_excess(contexts + unexplained, last->unexplained_bytes);
    else if (of_process && (contexts_changed || contexts == VP_UNMEASURED))
        contexts = unexplained;
    else if (contexts_changed)
        contexts = VP_UNMEASURED;
    if (contexts != VP_UNMEASURED && of_process)
        contexts = vp_min(contexts, unexplained);
    last->untracked = (struct vp_untracked){bytes, contexts, code, of_process};
    last->unexplained_bytes = unexplained;
}

static uint64_t device_bytes(struct vp_device *device, const struct vp_nvml_card *card)
{
    size_t free_bytes, total;
    uint64_t bytes = vp_nvml_device_bytes(card);
    if (bytes == VP_UNMEASURED && vp_device_ask_memory(device, &free_bytes, &total))
        bytes = vp_excess(total, free_bytes);
    return bytes;
}

bool vp_untracked_read(struct vp_device *device, const struct vp_nvml_card *card, bool wants_others,
                       void (*note_others)(struct vp_device *, const struct vp_others *))
{
    vp_driver_pools_refresh_all(device);
    vp_lock(&device->lock);
    uint64_t stamp = stamp_of(device, 0), owned = device->account.gauges.owned;
    bool has_context = vp_context_census(device)->count > 0;
    vp_unlock(&device->lock);
    if (!stamp && !wants_others)
        return false;
    struct vp_others others;
    uint64_t used = vp_nvml_process_bytes(card, has_context, device->facts.mps, owned, &others);
    note_others(device, &others);
    if (!stamp)
        return false;
    /* A figure below our own is some other process's, or leaves shared memory out. */
    bool of_process = used != VP_UNMEASURED && used >= owned;
    if (!of_process)
        used = device_bytes(device, card);

    vp_driver_pools_refresh_all(device);
    vp_lock(&device->lock);
    bool is_usable = stamp_of(device, 0) == stamp;
    if (is_usable && used != VP_UNMEASURED)
        book(device, vp_excess(used, owned), of_process);
    else if (is_usable)
        reading_of(device)->untracked = unmeasured;
    if (is_usable)
        reading_of(device)->context_changes = vp_context_census(device)->changes;
    vp_unlock(&device->lock);
    return is_usable;
}
