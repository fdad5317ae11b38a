#include "runtime/track/untracked.h"

#include "runtime/core/process.h"
#include "runtime/service/oom.h"
#include "runtime/sync/capture.h"
#include "runtime/track/driver_pools.h"

/* A measure costs two driver calls, and some programs load and unload without end. */
#define MOST_MEASUREMENTS 16384
#define KERNEL_SLOT_BITS 15
#define KERNEL_PROBES 4

struct stillness {
    uint64_t stamp; /* 0 while the ledger and the driver may disagree */
    uint64_t owned;
    bool has_context;
};

/* `own` of the calls_in_flight are the caller. */
static struct stillness look(struct vp_device *device, int own)
{
    vp_driver_pools_refresh(device);
    vp_lock(&device->lock);
    bool still =
        device->calls_in_flight == own && !device->leaving_bytes && !device->returning_bytes;
    struct stillness now = {still ? device->generation + 1 : 0, device->account.gauges.owned,
                            device->context_count > 0};
    vp_unlock(&device->lock);
    return now;
}

/* Contexts are charged with what has changed, code aside, since the reading before theirs. */
static void book(struct vp_device *device, uint64_t bytes, bool of_process)
{
    struct vp_untracked *untracked = &device->untracked;
    uint64_t code = 0;
    VP_EACH_CONTEXT (context, device)
        code += context->code_bytes;
    code = vp_min(code, bytes);

    uint64_t contexts = untracked->contexts, unexplained = bytes - code;
    bool comparable = contexts != VP_UNMEASURED && untracked->of_process == of_process;
    if (!device->context_count)
        contexts = 0;
    else if (device->contexts_changed && comparable)
        contexts = vp_excess(contexts + unexplained, device->unexplained_bytes);
    else if (of_process && (device->contexts_changed || contexts == VP_UNMEASURED))
        contexts = unexplained;
    else if (device->contexts_changed)
        contexts = VP_UNMEASURED;
    if (contexts != VP_UNMEASURED && of_process)
        contexts = vp_min(contexts, unexplained);
    *untracked = (struct vp_untracked){bytes, contexts, code, of_process};
    device->unexplained_bytes = unexplained;
    device->contexts_changed = false;
}

static uint64_t device_bytes(struct vp_device *device, const struct vp_nvml_card *card)
{
    size_t free_bytes, total;
    uint64_t bytes = vp_nvml_device_bytes(card);
    if (bytes == VP_UNMEASURED && vp_device_ask_memory(device, &free_bytes, &total))
        bytes = vp_excess(total, free_bytes);
    return bytes;
}

bool vp_untracked_read(struct vp_device *device, const struct vp_nvml_card *card)
{
    struct stillness before = look(device, 0);
    if (!before.stamp && !vp_oom_awaits_others(device))
        return false;
    struct vp_others others;
    uint64_t used =
        vp_nvml_process_bytes(card, before.has_context, device->facts.mps, before.owned, &others);
    vp_oom_note_others(device, &others);
    if (!before.stamp)
        return false;
    /* A figure below our own is some other process's, or leaves shared memory out. */
    bool of_process = used != VP_UNMEASURED && used >= before.owned;
    if (!of_process)
        used = device_bytes(device, card);
    if (look(device, 0).stamp != before.stamp)
        return false;

    vp_lock(&device->lock);
    bool still = !device->calls_in_flight && device->generation + 1 == before.stamp;
    if (still && used != VP_UNMEASURED) {
        book(device, vp_excess(used, before.owned), of_process);
    } else if (still) {
        device->untracked = (struct vp_untracked){used, used, used, false};
        device->contexts_changed = false;
    }
    vp_unlock(&device->lock);
    return still;
}

static bool ask_free(struct vp_context *context, uint64_t *free_bytes)
{
    size_t answer, total;
    if (vp_captures || !vp_device_ask_memory(context->device, &answer, &total))
        return false;
    *free_bytes = answer;
    return true;
}

struct vp_code_measure vp_code_measure_begin(struct vp_context *context)
{
    static atomic_int measurements;
    struct vp_code_measure measure = {0};
    if (!context || vp_exiting || measurements >= MOST_MEASUREMENTS)
        return measure;
    measurements++;
    measure.context = vp_context_root(context);
    vp_memory_call_begin(context->device);
    measure.stamp = look(context->device, 1).stamp;
    if (measure.stamp && !ask_free(context, &measure.free_bytes))
        measure.stamp = 0;
    return measure;
}

/* Under the device's lock. The last reading is kept current, since the next may be a while. */
static void book_code(struct vp_context *context, uint64_t change)
{
    struct vp_untracked *untracked = &context->device->untracked;
    context->code_bytes += change;
    if (untracked->bytes != VP_UNMEASURED && (int64_t)(untracked->code + change) >= 0) {
        untracked->bytes += change;
        untracked->code += change;
    }
}

uint64_t vp_code_measure_end(const struct vp_code_measure *measure, bool unloads)
{
    struct vp_context *context = measure->context;
    uint64_t free_bytes, loaded = 0;
    if (!context)
        return 0;
    if (unloads)
        vp_context_renew_code_epoch(context);
    if (measure->stamp && ask_free(context, &free_bytes) &&
        look(context->device, 1).stamp == measure->stamp) {
        vp_lock(&context->device->lock);
        uint64_t released = vp_min(context->code_bytes, vp_excess(free_bytes, measure->free_bytes));
        loaded = unloads ? 0 : vp_excess(measure->free_bytes, free_bytes);
        book_code(context, unloads ? -released : loaded);
        vp_unlock(&context->device->lock);
    }
    vp_memory_call_end(context->device);
    return loaded;
}

bool vp_code_is_new(const struct vp_context *context, uint64_t name)
{
    static atomic_uint_fast64_t seen[(1 << KERNEL_SLOT_BITS) + KERNEL_PROBES];
    uint64_t key = (name + context->code_epoch) * UINT64_C(0x9e3779b97f4a7c15) | 1;
    atomic_uint_fast64_t *slot = &seen[key >> (64 - KERNEL_SLOT_BITS)];
    for (int probe = 0; probe < KERNEL_PROBES; probe++, slot++) {
        uint_fast64_t held = *slot;
        if (held == key)
            return false;
        if (!held)
            return atomic_compare_exchange_strong(slot, &held, key);
    }
    return false;
}
