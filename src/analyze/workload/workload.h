/* One device's allocations and frees in order, whatever file they came from. `replay` and `plan`
 * work on this. Its text and stacks are the model's. */
#ifndef VP_ANALYZE_WORKLOAD_WORKLOAD_H
#define VP_ANALYZE_WORKLOAD_WORKLOAD_H

#include "analyze/model/model.h"
#include "analyze/model/tensor_events.h"

/* With both, no sum of sizes overflows. */
#define VP_MOST_BUFFERS (UINT32_C(1) << 24)
#define VP_LARGEST_BUFFER (UINT64_C(1) << 39)

#define VP_NEVER UINT32_MAX
#define VP_NO_OFFSET UINT64_MAX

struct vp_buffer {
    uint64_t size;
    uint32_t begin, end; /* indexes of its steps; the end is VP_NEVER if it is not freed */
    uint32_t canonical;  /* the earlier buffer whose offset it must share, or its own index */
    enum vp_kind kind;   /* VP_KIND_BLOCK, unless our trace says that no pool serves it */
    int64_t number;      /* its id in the file, if `name` is NULL */
    const char *name;
    const struct vp_stack *stack; /* or NULL. For XLA, it names the instruction */
    uint64_t given_offset;        /* where the file's own packing has it, or VP_NO_OFFSET */
};

struct vp_step {
    uint32_t buffer;
    bool frees;
    double time_s; /* NaN if the format has no times */
};

struct vp_note {
    const char *text;
    struct vp_note *prev, *next;
};

struct vp_refusal {
    int64_t bytes;
    uint32_t steps_before;
    double time_s;
    const struct vp_stack *stack;
    int64_t free_bytes; /* on the card, or VP_UNKNOWN */
    bool is_recovered;  /* the framework got over it */
};

/* A framework's cache takes what the card offers, so the file only bounds what the run needs. */
struct vp_cache_bounds {
    const char *name;       /* as in base/caches.h; NULL if the run used none */
    int64_t least_bytes;    /* no smaller card will do */
    int64_t reserved_bytes; /* the cache's peak, or VP_UNKNOWN */
    int64_t enough_bytes;   /* a card that would do, or VP_UNKNOWN */
    bool sees_tensors;
};

struct vp_workload {
    const char *path;
    const char *format; /* "trace", "events", "intervals", "snapshot" or "xla" */
    int device;
    int64_t total_bytes; /* of the card that it ran on, or VP_UNKNOWN */
    struct vp_buffer *buffers;
    struct vp_step *steps;
    uint32_t buffer_count, step_count;
    int64_t given_bytes;   /* the size of the file's own packing of these buffers, or VP_UNKNOWN */
    int64_t other_bytes;   /* that the file knows of and that no buffer here stands for */
    struct vp_note *notes; /* sentences on what the file cannot tell */
    bool is_one_moment;    /* the file lists what was live, so the steps' order means nothing */
    int64_t refusal_count; /* of requests that found no memory, or VP_UNKNOWN */
    struct vp_refusal refusals[VP_MOST_OOMS]; /* the first ones; the last place holds the latest */

    struct vp_stretch *tensors; /* NULL unless the buffers are tensors: see tensors.h */
    uint32_t older_count;       /* so many of the first buffers were made before the recording */
    struct vp_cache_bounds cache;
    int64_t error_count;    /* of the refusals, those that reached the program */
    const char *failure;    /* how the run failed, as a clause; NULL if it is not known to have */
    bool died_for_its_card; /* it ended at an error that no limit or other process explains */
    struct vp_workload *prev, *next;
};

/* Appends an empty one to the list. */
struct vp_workload *vp_workload_add(struct vp_workload **list, const char *path, const char *format,
                                    int device);

/* Adds a step and its buffer, which is valid until the next call. NULL past either limit. */
struct vp_buffer *vp_workload_alloc(struct vp_workload *workload, uint64_t size, double time_s);
void vp_workload_free(struct vp_workload *workload, uint32_t buffer, double time_s);
void vp_workload_note(struct vp_workload *workload, const char *text);
void vp_workload_refuse(struct vp_workload *workload, const struct vp_tensor_event *error);
int vp_workload_listed_refusals(const struct vp_workload *workload);

struct vp_workload_peak {
    uint64_t bytes;
    uint32_t step; /* the first after which so many are live */
};

static inline uint64_t vp_aligned(uint64_t bytes, uint64_t alignment)
{
    return (bytes + alignment - 1) & ~(alignment - 1);
}

/* The bytes that live at once, each size rounded up to `alignment`. No packing is
 * smaller. Buffers that share an offset count as in alias_groups.h. */
struct vp_workload_peak vp_workload_aligned_peak(const struct vp_workload *workload,
                                                 uint64_t alignment);

static inline struct vp_workload_peak vp_workload_peak(const struct vp_workload *workload)
{
    return vp_workload_aligned_peak(workload, 1);
}

static inline bool vp_buffer_is_live_after(const struct vp_buffer *buffer, uint32_t step)
{
    return buffer->begin <= step && step < buffer->end;
}

void vp_workloads_free(struct vp_workload *list);

/* Makes room for one more in an array that starts as NULL and grows by this call alone. */
void *vp_with_room(void *array, size_t count, size_t item_bytes);

#endif
