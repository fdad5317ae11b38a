/* `vrampool fit` answers by trials. Each runs the user's program on one simulated card. */
#ifndef VP_CLI_FIT_FIT_H
#define VP_CLI_FIT_FIT_H

#include "analyze/model/model.h"
#include "cli/fit/job.h"
#include "sim/models.h"

#define VP_NO_VALUE INT64_C(-1)
#define VP_MOST_TRIALS 160

struct vp_fit_card {
    char name[64]; /* as the user gave it, or "h100" */
    struct vpsim_model model;
};

/* --largest NAME=LOW..HIGH */
struct vp_fit_range {
    char name[64], placeholder[66]; /* empty without the flag */
    int64_t low, high;
};

struct vp_fit_request {
    struct vp_fit_card card;
    struct vp_fit_range range;
    int ranks, devices; /* 0 unless given */
    int steps;
    int64_t timeout_ns;
    bool json, quiet;
    char **program;
    char folder[PATH_MAX];
};

enum vp_fit_answer {
    VP_FIT_UNKNOWN,
    VP_FIT_YES,
    VP_FIT_NO
};

struct vp_trial_setup {
    int64_t value;      /* for the placeholder, or VP_NO_VALUE */
    int64_t nccl_bytes; /* the allowance that is taken from the card */
    int64_t timeout_ns;
    bool is_roomy; /* the card has as much memory as the simulator can give it */
    bool is_expandable;
};

enum vp_file_fate {
    VP_FILES_KEPT,    /* the user's, which the job tried to replace or delete */
    VP_FILES_WRITTEN, /* the job's, which stay */
    VP_FILES_REMOVED, /* the job's, which held garbage */
    VP_FILE_FATES
};

/* What the job's processes wrote to their notes. Text belongs to the trial's model. */
struct vp_fit_notes {
    int64_t steps;
    int64_t step_bytes[3]; /* the tensors after the latest steps; the last is the latest */
    bool has_shim, has_optimizer, took_steps, has_failed, asked_for_room;
    const char *save;      /* "save out/last.pt, at train.py:40", or NULL */
    const char *refusal;   /* why the job cannot be judged, or NULL */
    const char *exception; /* the last that ended a Python, or NULL */
    int64_t ranks, communicators;
    bool has_all_to_all;
    json_t *caveats;              /* an object whose values are sentences */
    json_t *files[VP_FILE_FATES]; /* objects whose keys are paths */
};

struct vp_trial {
    struct vp_trial_setup setup;
    struct vp_job_outcome outcome;
    struct vp_fit_notes notes;
    struct vp_model model;

    /* Of the fullest GPU. Without one, `device` is NULL and the sizes are VP_UNKNOWN. */
    const struct vp_model_device *device;
    const struct vp_oom *error;
    int64_t tensor_bytes;    /* at their peak; VP_UNKNOWN unless the program is PyTorch's */
    int64_t reserved_bytes;  /* by PyTorch; for other programs, all that they allocated */
    int64_t owned_bytes;     /* that, and what other libraries and processes allocated */
    int process_count;       /* that used the GPU at once, each with a context */
    bool takes_what_is_free; /* as it seems, so that it would take less of a smaller card */

    enum vp_fit_answer answer;
    bool is_superseded; /* by a run with the right allowance */
    const char *how;    /* a sentence on how the run ended, which explains an unknown answer */
};

/* All that the command has found out. */
struct vp_fit_result {
    const struct vp_fit_request *request;
    struct vp_trial *trials[VP_MOST_TRIALS];
    int trial_count;

    /* Among the trials. */
    struct vp_trial *verdict;
    struct vp_trial *roomy, *expandable; /* after a no, where they were run */
    const struct vp_trial *next;         /* of --largest: the value after the verdict's */
};

/* environment.c. Each says what went wrong before it returns false. */
bool vp_fit_prepare(const struct vp_fit_request *request);
bool vp_fit_prepare_trial(const struct vp_fit_request *request, const struct vp_trial_setup *setup);
bool vp_fit_is_expandable_already(void);

/* notes.c. Reading them also removes the job's files that hold garbage. */
void vp_fit_notes_read(const char *path, struct vp_model *model, struct vp_fit_notes *notes);
void vp_fit_notes_free(struct vp_fit_notes *notes);

/* trial.c. Returns NULL if the command must stop, and else a trial that `fit` owns. */
struct vp_trial *vp_trial_run(struct vp_fit_result *fit, struct vp_trial_setup setup);
void vp_trial_free(struct vp_trial *trial);

/* judge.c sets the figures and the answer, and adds caveats. */
void vp_trial_judge(const struct vp_fit_request *request, struct vp_trial *trial);
void vp_trial_add_caveat(struct vp_trial *trial, const char *sentence);

/* allowance.c. A card that was given as a size has none. */
int64_t vp_fit_nccl_bytes(const struct vpsim_model *card, const struct vp_trial *trial);
int64_t vp_fit_overhead_bytes(const struct vpsim_model *card, const struct vp_trial *trial);
int64_t vp_fit_headroom_bytes(const struct vpsim_model *card, const struct vp_trial *trial);
enum vp_fit_answer vp_fit_on_other_card(const struct vp_fit_result *fit,
                                        const struct vpsim_model *card);
void vp_fit_doubt_allowance(const struct vp_fit_result *fit);

/* search.c runs the trials. This returns false if the command must stop. */
bool vp_fit_search(struct vp_fit_result *fit);

/* Whether expandable segments turn a no into a yes. */
enum vp_fit_answer vp_fit_with_expandable(const struct vp_fit_result *fit);

/* A list of the paths that had this fate in any trial. The caller releases it. */
json_t *vp_fit_files(const struct vp_fit_result *fit, enum vp_file_fate fate);

/* The trial whose figures are shown: after a no, the one that had room to finish, if it did. */
static inline const struct vp_trial *vp_fit_measured(const struct vp_fit_result *fit)
{
    return fit->roomy && fit->roomy->answer == VP_FIT_YES && !fit->roomy->takes_what_is_free
               ? fit->roomy
               : fit->verdict;
}

/* The value that --largest found, or VP_NO_VALUE. */
static inline int64_t vp_fit_largest(const struct vp_fit_result *fit)
{
    return fit->verdict->answer == VP_FIT_YES ? fit->verdict->setup.value : VP_NO_VALUE;
}

/* What no allocator could do without. */
static inline int64_t vp_trial_least_bytes(const struct vp_trial *trial)
{
    return trial->tensor_bytes == VP_UNKNOWN ? trial->reserved_bytes : trial->tensor_bytes;
}

/* text.c and json.c */
void vp_fit_print_text(const struct vp_fit_result *fit, FILE *out);
void vp_fit_print_json(const struct vp_fit_result *fit, FILE *out);

#endif
