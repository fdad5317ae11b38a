#include "analyze/formats/snapshot_cache.h"

#include "base/caches.h"

#include <stdlib.h>
#include <sys/param.h>

static struct vp_older_segment segment_of(const struct vp_tensor_event *event)
{
    return (struct vp_older_segment){event->address, event->bytes, event->is_expandable};
}

void vp_snapshot_rewind_cache(struct vp_stretch *stretch, const struct vp_segment_set *last)
{
    struct vp_segment_set set = {0};
    for (size_t at = 0; at < last->count; at++)
        vp_segment_set_add(&set, last->of[at]);
    int64_t peak_bytes = set.bytes;
    for (size_t at = stretch->event_count; at--;) {
        const struct vp_tensor_event *event = &stretch->events[at];
        if (event->action == VP_TENSOR_SEGMENT_ALLOC)
            vp_segment_set_remove(&set, event->address, event->bytes);
        else if (event->action == VP_TENSOR_SEGMENT_FREE)
            vp_segment_set_add(&set, segment_of(event));
        peak_bytes = MAX(peak_bytes, set.bytes);
    }
    struct vp_tensor_state *state = &stretch->state;
    free(state->segments);
    state->segments = set.of;
    state->segment_count = set.count;
    state->reserved_bytes = set.bytes;
    state->peak_reserved_bytes = peak_bytes;
}

static bool fills_a_segment(const struct vp_segment_set *set, uint64_t address, int64_t bytes)
{
    const struct vp_older_segment *segment = vp_segment_set_find(set, address, bytes);
    return segment && !segment->is_expandable && segment->bytes == bytes;
}

/* Whether the cache stayed as it was, and no segment was ever split. */
static bool is_one_tensor_a_segment(const struct vp_stretch *stretch)
{
    const struct vp_tensor_state *state = &stretch->state;
    struct vp_segment_set set = {state->segments, .count = state->segment_count};
    for (size_t at = 0; at < state->tensor_count; at++) {
        if (!fills_a_segment(&set, state->tensors[at].address, state->tensors[at].bytes))
            return false;
    }
    for (size_t at = 0; at < stretch->event_count; at++) {
        const struct vp_tensor_event *event = &stretch->events[at];
        if ((event->action != VP_TENSOR_ALLOC && event->action != VP_TENSOR_FREE) ||
            !fills_a_segment(&set, event->address, event->bytes))
            return false;
    }
    return true;
}

struct size_class {
    uint64_t size, live, most;
};

static int by_size(const void *first, const void *second)
{
    const struct size_class *a = first, *b = second;
    return (a->size > b->size) - (a->size < b->size);
}

/* The sum, over sizes, of the most bytes that were live in tensors of that size. */
static int64_t sum_of_peaks_by_size(const struct vp_workload *workload)
{
    const struct vp_tensor_state *state = &workload->tensors->state;
    struct size_class *classes = vp_model_allocate((state->segment_count + 1) * sizeof *classes);
    size_t count = 0;
    for (size_t at = 0; at < state->segment_count; at++)
        classes[at].size = (uint64_t)state->segments[at].bytes;
    qsort(classes, state->segment_count, sizeof *classes, by_size);
    for (size_t at = 0; at < state->segment_count; at++) {
        if (!count || classes[count - 1].size != classes[at].size)
            classes[count++] = classes[at];
    }
    uint64_t sum = 0;
    for (uint32_t at = 0; at < workload->step_count; at++) {
        struct size_class key = {.size = workload->buffers[workload->steps[at].buffer].size};
        struct size_class *class = bsearch(&key, classes, count, sizeof key, by_size);
        class->live += workload->steps[at].frees ? -key.size : key.size;
        sum += vp_excess(class->live, class->most);
        class->most = vp_max(class->most, class->live);
    }
    free(classes);
    return (int64_t)sum;
}

void vp_snapshot_bound_cache(struct vp_workload *workload)
{
    struct vp_tensor_state *state = &workload->tensors->state;
    int64_t peak_bytes = (int64_t)vp_workload_peak(workload).bytes;
    /* Segments that cannot hold the tensors are not all that there were. */
    if (state->peak_reserved_bytes < MAX(peak_bytes, 1))
        state->reserved_bytes = state->peak_reserved_bytes = VP_UNKNOWN;
    struct vp_cache_bounds *cache = &workload->cache;
    *cache = (struct vp_cache_bounds){vp_pytorch, peak_bytes, state->peak_reserved_bytes,
                                      state->peak_reserved_bytes, .sees_tensors = true};
    /* In the second case, earlier work reserved the segments. Each request finds one of its own
     * size, so nothing can fragment, and the spare ones of each size would go back to the driver.
     */
    if (workload->is_one_moment)
        cache->enough_bytes = VP_UNKNOWN;
    else if (is_one_tensor_a_segment(workload->tensors))
        cache->enough_bytes = sum_of_peaks_by_size(workload);
}
