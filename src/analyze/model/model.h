/* What a report says, whatever it was read from and however it is shown. The model owns all that
 * it points to. Its text is the user's, raw, and NULL when unknown. Lists are utlist's. */
#ifndef VP_ANALYZE_MODEL_MODEL_H
#define VP_ANALYZE_MODEL_MODEL_H

#include "analyze/model/figures.h"
#include "analyze/model/holders.h"
#include "analyze/model/memory.h"
#include "analyze/model/oom_facts.h"
#include "analyze/model/reconciliation.h"
#include "analyze/model/tensor_moment.h"
#include "analyze/model/timeline.h"

#define VP_MOST_OOMS 32
#define VP_MOST_MARKS 1000

/* Of an error: the first that explains it. */
enum vp_diagnosis {
    VP_NO_DIAGNOSIS,
    VP_DIAGNOSIS_LEAK,
    VP_DIAGNOSIS_CODE,
    VP_DIAGNOSIS_OTHER_PROCESS,
    VP_DIAGNOSIS_FRAGMENTATION,
    VP_DIAGNOSIS_LIMIT,
    VP_DIAGNOSIS_TOO_LARGE,
    VP_DIAGNOSIS_UNKNOWN
};

/* A share of the device, or of the limit, at an error. */
struct vp_oom_part {
    const char *name; /* "unused cache"; NULL ends a list */
    int64_t bytes;
    enum vp_category category;
};

struct vp_oom {
    double time_s;
    int64_t requested_bytes, live_bytes, owned_bytes, cached_bytes;
    char cause[16];
    struct vp_holders holders;

    enum vp_oom_outcome outcome;
    enum vp_diagnosis diagnosis;
    const struct vp_stack *stack; /* that asked; NULL if unknown */
    struct vp_tensor_moment tensors;
    /* Of an error, in the user's terms: what happened, what the memory was, why, and what to
     * change. Each is one or two sentences of the model's text, or NULL. */
    const char *what, *memory, *why, *advice;
    const struct vp_oom_part *parts; /* all that `memory` sums up, largest first; or NULL */
    struct vp_oom_facts facts;
};

struct vp_model_device {
    int ordinal;
    char *name, *uuid, *compute_capability;
    int64_t total_bytes, limit_bytes;
    bool simulated;

    struct vp_figures figures; /* of the whole run */
    bool rebuilt;              /* from samples, for want of a summary */
    int64_t sample_count;
    double peak_time_s;       /* the end of the first window in which owned bytes were highest */
    struct vp_figures latest; /* of the last sample */
    double last_operation_s;  /* none was submitted in a window that began later */
    struct vp_timeline sampled;
    struct vp_reconciliation reconciliation;

    double trace_stop_s; /* NaN unless the trace lacks what came later; at_end is of then */
    bool traced;         /* so that the next four are known */
    struct vp_timeline *traced_levels; /* NULL where the samples cover more */
    double live_peak_time_s;
    struct vp_holders at_peak, at_end; /* they sum to the live bytes */

    /* Known where the file has tensors. The end's time is earlier than the run's if it lacks the
     * last ones. */
    struct vp_tensor_moment tensors_at_peak, tensors_at_end;
    struct vp_tensor_timeline *tensor_timeline; /* or NULL */
    struct vp_tensor_timeline *first_steps;     /* or NULL; see tensors/first_steps.h */
    int64_t peak_reserved_bytes;                /* by the framework, or VP_UNKNOWN */

    struct vp_oom ooms[VP_MOST_OOMS]; /* see ooms/list.h */
    int listed_ooms;

    /* Of another tool's file, as struct vp_workload has them. */
    bool is_by_step; /* it has no times, so the timeline's seconds are steps */
    int64_t peak_step, other_bytes, given_bytes;
    const char **notes;
    size_t note_count;

    struct vp_model_device *next;
};

struct vp_mark {
    double time_s;
    char *name;
    struct vp_mark *prev, *next;
};

enum vp_process_ending {
    VP_ENDED_EXIT,
    VP_ENDED_KILLED,
    VP_ENDED_RUNNING
};

/* What a process with missed calls did, for a person. */
#define VP_MISSED_CALLS                                                                            \
    "opened a library with RTLD_DEEPBIND or dlmopen, whose CUDA calls vrampool cannot see"

struct vp_process {
    char *log, *trace, *run_id, *host, *program, *version;
    const char *file, *file_format; /* NULL unless it stands for another tool's file */
    char *time;                     /* of the start: UTC, in ISO 8601 */
    int64_t pid, rank, start_ticks, driver_version;
    json_t *command, *settings;   /* a list of strings and an object, or NULL */
    enum vp_process_ending ended; /* unknown if it has a `file` */
    int64_t exit_status;          /* VP_UNKNOWN unless it exited */
    double duration_s;            /* to its last record */
    bool has_missed_calls;        /* a library could call the driver without passing our hooks */
    struct vp_model_device *devices;
    struct vp_mark *marks; /* the first ones; the last place holds the latest */
    int64_t mark_count;
    struct vp_process *prev, *next;
};

/* Something that kept a file from being read in full. */
struct vp_problem {
    char *path, *message;
    int64_t line; /* from 1; VP_UNKNOWN for the file as a whole */
    struct vp_problem *prev, *next;
};

struct vp_finding {
    const char *kind;
    char *message;      /* the evidence */
    const char *advice; /* what to try */
    const struct vp_process *process;
    int device;
    const struct vp_stack *stack;
    const char *where; /* the place at fault, as a stack's; NULL for that of `stack` */
    int64_t bytes;     /* how much; 0 where that means nothing */
    double error_s;    /* of a leak: when it ran into an error; 0 if it did not */
    struct vp_finding *prev, *next;
};

struct vp_listener;

/* Starts zeroed. The last three members are the caller's, and optional. */
struct vp_model {
    struct vp_process *processes;
    struct vp_problem *problems;
    struct vp_problem *doubts; /* about files that were read in full */
    struct vp_finding *findings;
    struct vp_kept *kept;
    struct vp_model_chunk *held;
    struct vp_symbols *symbols; /* without it, native frames get no names */
    const struct vp_listener *listener;
    const char *module; /* to take from an XLA profile; without it, the largest */
};

/* A copy that lasts as long as the model. Equal contents give equal addresses. */
const void *vp_model_keep(struct vp_model *model, const void *bytes, size_t length);
const char *vp_model_text(struct vp_model *model, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* As vp_model_keep, in less room, for what will not recur: each call gives a new address. */
const void *vp_model_hold(struct vp_model *model, const void *bytes, size_t length);

struct vp_process *vp_model_add_process(struct vp_model *model, const char *log);
struct vp_model_device *vp_process_device(struct vp_process *process,
                                          int ordinal); /* adds it if new */
void vp_process_add_mark(struct vp_process *process, double time_s, const char *name);
void vp_model_add_problem(struct vp_model *model, const char *path, int64_t line,
                          const char *format, ...) __attribute__((format(printf, 4, 5)));
void vp_model_add_doubt(struct vp_model *model, const char *path, int64_t line,
                        const char *message);

/* Runs in the order of their ids; within one, by rank, then by start. */
int vp_process_compare(const struct vp_process *a, const struct vp_process *b);
void vp_model_sort(struct vp_model *model);

static inline const struct vp_timeline *vp_model_device_levels(const struct vp_model_device *device)
{
    return device->traced_levels ? device->traced_levels : &device->sampled;
}

/* Seconds since 1970, or NaN. */
double vp_process_start_s(const struct vp_process *process);

bool vp_process_is_simulated(const struct vp_process *process);
const char *vp_diagnosis_name(enum vp_diagnosis diagnosis); /* NULL for VP_NO_DIAGNOSIS */
const char *vp_ending_name(enum vp_process_ending ending);

void vp_model_free(struct vp_model *model);

#endif
