#include "runtime/track/code_size.h"

#include "runtime/core/guard.h"
#include "runtime/sync/capture.h"
#include "runtime/track/untracked.h"

/* For all measurements. Each asks the driver twice, which takes 10 us on most systems and 8 ms on
 * some, and programs may load and unload without end. */
#define BUDGET_NS (50 * VP_MS)
#define SLOT_BITS 15
#define NEAR_BITS 9 /* the first probe is in one page, which stays in the TLB */
#define PROBES 4

static atomic_uint_fast64_t known[(1 << SLOT_BITS) + PROBES];
static atomic_uint_fast64_t epochs[VP_MOST_CONTEXTS];
static _Atomic int64_t spent_ns, last_question_ns;

static bool ask_free(struct vp_context *context, uint64_t *free_bytes)
{
    size_t answer, total;
    int64_t start = vp_clock_now();
    if (vp_captures || !vp_device_ask_memory(context->device, &answer, &total))
        return false;
    int64_t question_ns = vp_clock_now() - start;
    spent_ns += question_ns;
    last_question_ns = question_ns;
    *free_bytes = answer;
    return true;
}

struct vp_code_measure vp_code_measure_begin(struct vp_context *context)
{
    struct vp_code_measure measure = {0};
    if (!context || vp_exiting || spent_ns + 2 * last_question_ns > BUDGET_NS)
        return measure;
    measure.context = vp_context_root(context);
    vp_memory_call_begin(context->device);
    measure.stamp = vp_ledger_stamp(context->device, 1);
    if (measure.stamp && !ask_free(context, &measure.free_bytes))
        measure.stamp = 0;
    return measure;
}

uint64_t vp_code_measure_end(const struct vp_code_measure *measure, bool unloads)
{
    struct vp_context *context = measure->context;
    uint64_t free_bytes, loaded = 0;
    if (!context)
        return 0;
    if (unloads)
        vp_code_forget(context);
    if (measure->stamp && ask_free(context, &free_bytes) &&
        vp_ledger_stamp(context->device, 1) == measure->stamp) {
        uint64_t unloaded = unloads ? vp_excess(free_bytes, measure->free_bytes) : 0;
        loaded = unloads ? 0 : vp_excess(measure->free_bytes, free_bytes);
        vp_lock(&context->device->lock);
        vp_untracked_add_code(context, (int64_t)(loaded - unloaded));
        vp_unlock(&context->device->lock);
    }
    vp_memory_call_end(context->device);
    return loaded;
}

void vp_code_forget(struct vp_context *context)
{
    epochs[context->index]++;
}

/* The slot that holds the name or is free for it, or NULL. */
static atomic_uint_fast64_t *slot_for(const struct vp_context *context, uint64_t name,
                                      uint64_t *key)
{
    uint64_t owner = epochs[context->index] * VP_MOST_CONTEXTS + (uint64_t)context->index;
    *key = (name + owner * UINT64_C(0xc2b2ae3d27d4eb4f)) * UINT64_C(0x9e3779b97f4a7c15) | 1;
    for (uint64_t probe = 0; probe <= PROBES; probe++) {
        atomic_uint_fast64_t *slot =
            known + probe + (*key >> (64 - (probe ? SLOT_BITS : NEAR_BITS)));
        uint_fast64_t held = *slot;
        if (held == *key || !held)
            return slot;
    }
    return NULL;
}

bool vp_code_is_new(const struct vp_context *context, uint64_t name)
{
    uint64_t key;
    uint_fast64_t empty = 0;
    atomic_uint_fast64_t *slot = slot_for(context, name, &key);
    return slot && !*slot && atomic_compare_exchange_strong(slot, &empty, key);
}

bool vp_code_is_known(const struct vp_context *context, uint64_t name)
{
    uint64_t key;
    const atomic_uint_fast64_t *slot = slot_for(context, name, &key);
    return slot && *slot == key;
}
