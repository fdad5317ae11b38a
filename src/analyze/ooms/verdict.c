#include "analyze/ooms/verdict.h"

#include "base/caches.h"
#include "base/quantity.h"

#include <math.h>
#include <sys/param.h>

/* So that no sum of a damaged file's sizes can overflow. */
#define LARGEST_SIZE (INT64_C(1) << 56)

#define SAME_ERROR_S 0.01
#define GRANULE ((int64_t)(2 * VP_MIB))
#define LARGEST_ROUNDING                                                                           \
    ((int64_t)(32 * VP_MIB)) /* of a request, by a cache or a driver's pool                        \
                              */
#define LARGEST_CONTEXT ((int64_t)VP_GIB)

/* Nearly every full card has a little of each of these, which is not why it is full. */
#define LEAST_SHARE 20
#define LEAST_CODE_SHARE 10
#define MUCH_UNUSED ((int64_t)VP_GIB)

static int64_t size_of(int64_t bytes)
{
    return MIN(MAX(bytes, 0), LARGEST_SIZE);
}

static enum vp_oom_cause cause_of(const struct vp_oom *oom)
{
    for (enum vp_oom_cause cause = 0; cause < VP_OOM_CAUSES; cause++) {
        if (strcmp(oom->cause, vp_oom_cause_name(cause)) == 0)
            return cause;
    }
    /* A snapshot does not say. Only its own cap makes PyTorch fail with so much free. */
    bool had_room = oom->facts.cache == vp_pytorch && oom->requested_bytes > 0 &&
                    oom->facts.free_bytes > size_of(oom->requested_bytes) + LARGEST_ROUNDING;
    return had_room ? VP_BY_FRAMEWORK : VP_BY_DEVICE;
}

static void gather_caches(struct vp_oom_verdict *verdict)
{
    const struct vp_oom *oom = verdict->oom;
    const struct vp_tensor_moment *moment = &oom->tensors;
    bool sees_tensors = moment->known || oom->facts.tensor_bytes != VP_UNKNOWN;
    verdict->tensor_bytes = size_of(moment->known ? moment->tensor_bytes : oom->facts.tensor_bytes);
    verdict->unused_bytes = size_of(oom->facts.framework_cached_bytes);
    if (oom->facts.framework_cached_bytes == VP_UNKNOWN && moment->known)
        verdict->unused_bytes = size_of(size_of(moment->reserved_bytes) - verdict->tensor_bytes);
    /* Under cudaMallocAsync, the driver's pool is that cache. */
    if (verdict->unused_bytes == oom->facts.driver_idle_bytes)
        verdict->unused_bytes = 0;
    for (size_t at = 0; at < moment->segment_count; at++)
        verdict->is_expandable |= moment->segments[at].is_expandable;

    for (size_t at = 0; at < oom->holders.count; at++) {
        const struct vp_holder *holder = &oom->holders.of[at];
        const char *cache = vp_holder_cache(holder);
        verdict->is_expandable |= cache == vp_pytorch && holder->kind == VP_KIND_HANDLE;
        if (!cache || (cache == vp_pytorch && sees_tensors))
            continue;
        verdict->closed_bytes = size_of(verdict->closed_bytes + size_of(holder->bytes));
        if (!verdict->closed_cache)
            verdict->closed_cache = cache;
    }
    if (oom->facts.cache && !sees_tensors && !verdict->closed_cache) {
        verdict->closed_cache = oom->facts.cache;
        verdict->closed_bytes = size_of(oom->live_bytes);
    }
}

/* Without NVML's list, others hold what the card lacks beyond all that is ours. Our context is
 * among that unless it was measured. */
static void gather_others(struct vp_oom_verdict *verdict, int64_t card_free_bytes)
{
    const struct vp_oom_facts *facts = &verdict->oom->facts;
    int64_t total = size_of(verdict->device->total_bytes);
    verdict->others_are_listed = facts->others.bytes > 0;
    verdict->others_bytes = size_of(facts->others.bytes);
    if (verdict->others_are_listed || card_free_bytes == VP_UNKNOWN ||
        verdict->oom->owned_bytes == VP_UNKNOWN)
        return;
    int64_t ours = verdict->code_bytes + verdict->context_bytes;
    if (facts->untracked_is_own)
        ours = MAX(ours, size_of(facts->untracked_bytes));
    int64_t rest = total - card_free_bytes - verdict->owned_bytes - ours;
    bool knows_context = facts->untracked_is_own || facts->context_bytes != VP_UNKNOWN;
    if (rest > (knows_context ? total / LEAST_SHARE : MIN(LARGEST_CONTEXT, total / 2)))
        verdict->others_bytes = rest;
}

static void gather(struct vp_oom_verdict *verdict)
{
    const struct vp_oom *oom = verdict->oom;
    const struct vp_oom_facts *facts = &oom->facts;
    const struct vp_model_device *device = verdict->device;
    verdict->cause = cause_of(oom);
    verdict->requested_bytes = size_of(oom->requested_bytes);
    verdict->code_bytes = size_of(facts->code_bytes);
    verdict->context_bytes = size_of(facts->context_bytes);
    verdict->idle_bytes = size_of(oom->cached_bytes) + size_of(facts->driver_idle_bytes);
    gather_caches(verdict);
    verdict->owned_bytes =
        MAX(size_of(oom->owned_bytes), verdict->tensor_bytes + verdict->unused_bytes);

    verdict->room_bytes = size_of(device->total_bytes);
    verdict->free_bytes = MIN(facts->free_bytes, LARGEST_SIZE);
    if (verdict->free_bytes == VP_UNKNOWN && verdict->room_bytes && oom->owned_bytes != VP_UNKNOWN)
        verdict->free_bytes = size_of(
            verdict->room_bytes - verdict->owned_bytes - size_of(facts->others.bytes) -
            size_of(facts->others.bytes > 0 && !facts->untracked_is_own ? verdict->code_bytes
                                                                        : facts->untracked_bytes));
    gather_others(verdict, verdict->free_bytes);
    if (verdict->cause == VP_BY_LIMIT && device->limit_bytes > 0) {
        verdict->room_bytes = size_of(device->limit_bytes);
        verdict->free_bytes = size_of(verdict->room_bytes - verdict->owned_bytes);
    }

    struct vp_holders places =
        vp_holders_grouped(oom->tensors.known ? &oom->tensors.holders : &oom->holders, VP_BY_PLACE);
    if (places.count && places.of[0].stack->where && (oom->tensors.known || !verdict->closed_cache))
        verdict->most = places.of[0];
    vp_holders_free(&places);
}

/* Whether the call would have succeeded with so much more. Where its need is not known, it would if
 * the card was all but full, or most of it came free. */
static bool would_fit_with(const struct vp_oom_verdict *verdict, int64_t bytes)
{
    int64_t free_bytes = size_of(verdict->free_bytes);
    if (verdict->requested_bytes)
        return verdict->requested_bytes <= free_bytes + bytes;
    return bytes >= free_bytes;
}

static int64_t held_at(const struct vp_holders *holders, const char *where)
{
    int64_t bytes = 0;
    for (size_t at = 0; where && at < holders->count; at++) {
        if (vp_text_compare(holders->of[at].stack->where, where) == 0)
            bytes = size_of(bytes + size_of(holders->of[at].bytes));
    }
    return bytes;
}

/* How much of a leak there was at this error. One that ran into another error counts if it held
 * much at this one too. */
static int64_t share_of(const struct vp_oom_verdict *verdict, const struct vp_finding *leak)
{
    const struct vp_oom *oom = verdict->oom;
    int64_t bytes = size_of(leak->bytes);
    int64_t held = held_at(oom->tensors.known ? &oom->tensors.holders : &oom->holders,
                           leak->where ? leak->where : leak->stack->where);
    if (leak->error_s != 0 && fabs(leak->error_s - oom->time_s) <= SAME_ERROR_S)
        return bytes;
    bool is_much = leak->error_s != 0 ? held >= bytes / 2 : held >= verdict->owned_bytes / 2;
    return is_much ? MIN(held, bytes) : 0;
}

static bool is_leak(struct vp_oom_verdict *verdict, const struct vp_model *model,
                    const struct vp_process *process)
{
    const struct vp_finding *largest = NULL;
    int64_t most = 0, all = 0;
    for (const struct vp_finding *leak = model->findings; leak; leak = leak->next) {
        if (leak->process != process || leak->device != verdict->device->ordinal ||
            strcmp(leak->kind, "leak") != 0)
            continue;
        int64_t bytes = share_of(verdict, leak);
        all = size_of(all + bytes);
        if (bytes > most) {
            most = bytes;
            largest = leak;
        }
    }
    /* A tensor that grows asks for more than it held. */
    bool is_asker = largest && verdict->oom->stack &&
                    vp_text_compare(largest->stack->where, verdict->oom->stack->where) == 0;
    if (!largest || !(is_asker || would_fit_with(verdict, all + verdict->unused_bytes)))
        return false;
    verdict->leak = largest;
    verdict->leaked_bytes = all;
    verdict->stack = largest->stack;
    verdict->bytes = most;
    return true;
}

static bool is_code(struct vp_oom_verdict *verdict)
{
    const struct vp_oom_facts *facts = &verdict->oom->facts;
    int64_t code = verdict->code_bytes;
    if (verdict->cause != VP_BY_DEVICE || !code || code < verdict->room_bytes / LEAST_CODE_SHARE ||
        code < verdict->owned_bytes / 3 || !would_fit_with(verdict, code))
        return false;
    verdict->bytes = code;
    int64_t most = code / 4; /* less than that names nobody */
    for (const struct vp_holder *place = facts->code; place < facts->code + facts->code_count;
         place++) {
        if (place->bytes > most) {
            verdict->bytes = most = size_of(place->bytes);
            verdict->stack = place->stack;
        }
    }
    return true;
}

static bool is_other_process(struct vp_oom_verdict *verdict)
{
    int64_t others = verdict->others_bytes;
    if (verdict->cause != VP_BY_DEVICE || !others || others < verdict->room_bytes / LEAST_SHARE ||
        !would_fit_with(verdict, others))
        return false;
    verdict->bytes = others;
    return true;
}

static bool is_fragmentation(struct vp_oom_verdict *verdict)
{
    int64_t unused = verdict->unused_bytes + verdict->idle_bytes;
    /* Under PyTorch's own cap, the card's free memory is out of reach. */
    bool would_fit = verdict->cause == VP_BY_FRAMEWORK ? verdict->requested_bytes <= unused
                                                       : would_fit_with(verdict, unused);
    if (!unused || unused < MIN(verdict->owned_bytes / LEAST_SHARE, MUCH_UNUSED) || !would_fit)
        return false;
    verdict->bytes = unused;
    return true;
}

static bool is_limit(struct vp_oom_verdict *verdict)
{
    int64_t total = size_of(verdict->device->total_bytes);
    int64_t in_use = verdict->owned_bytes - verdict->unused_bytes - verdict->idle_bytes;
    if ((verdict->cause != VP_BY_LIMIT && verdict->cause != VP_BY_FRAMEWORK) ||
        (total && in_use - verdict->closed_bytes + verdict->requested_bytes > total))
        return false;
    verdict->stack = verdict->oom->stack;
    verdict->bytes = verdict->requested_bytes;
    return true;
}

static bool is_too_large(struct vp_oom_verdict *verdict)
{
    const struct vp_oom *oom = verdict->oom;
    int64_t needed = MAX(verdict->requested_bytes, size_of(oom->facts.refused_bytes));
    int64_t rounding =
        oom->facts.cache || oom->facts.driver_idle_bytes > 0 ? LARGEST_ROUNDING : GRANULE;
    bool lacked = needed ? needed + rounding > verdict->free_bytes
                         : verdict->free_bytes <= verdict->room_bytes / LEAST_SHARE;
    /* A closed cache may have had the room, in pieces. */
    if (verdict->free_bytes == VP_UNKNOWN || !lacked ||
        (verdict->closed_bytes && would_fit_with(verdict, verdict->closed_bytes)))
        return false;
    bool blames_holder = verdict->most.stack && verdict->most.bytes > verdict->requested_bytes;
    verdict->stack = blames_holder ? verdict->most.stack : oom->stack;
    verdict->bytes = blames_holder ? verdict->most.bytes : verdict->requested_bytes;
    return true;
}

struct vp_oom_verdict vp_oom_judge(struct vp_model *model, const struct vp_process *process,
                                   const struct vp_model_device *device, const struct vp_oom *oom)
{
    struct vp_oom_verdict verdict = {.device = device, .oom = oom};
    gather(&verdict);
    verdict.diagnosis = verdict.cause == VP_BY_HOST         ? VP_DIAGNOSIS_UNKNOWN
                        : is_leak(&verdict, model, process) ? VP_DIAGNOSIS_LEAK
                        : is_code(&verdict)                 ? VP_DIAGNOSIS_CODE
                        : is_other_process(&verdict)        ? VP_DIAGNOSIS_OTHER_PROCESS
                        : is_fragmentation(&verdict)        ? VP_DIAGNOSIS_FRAGMENTATION
                        : is_limit(&verdict)                ? VP_DIAGNOSIS_LIMIT
                        : is_too_large(&verdict)            ? VP_DIAGNOSIS_TOO_LARGE
                                                            : VP_DIAGNOSIS_UNKNOWN;
    if (verdict.diagnosis == VP_DIAGNOSIS_FRAGMENTATION && oom->facts.cache == vp_pytorch)
        vp_oom_find_pins(model, &verdict);
    return verdict;
}
