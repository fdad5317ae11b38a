/* Runs the user's program once on the simulator, and leaves none of its processes behind. */
#ifndef VP_CLI_FIT_JOB_H
#define VP_CLI_FIT_JOB_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define VP_MOST_STRAGGLERS 256

struct vp_job {
    const char *folder; /* see base/fit_protocol.h */
    char **argv;
    int64_t timeout_ns;
    int output; /* the descriptor that takes the program's standard output */
    int errors; /* likewise for its standard error */
};

enum vp_job_ending {
    VP_JOB_NOT_STARTED, /* `number` is the errno */
    VP_JOB_EXITED,      /* `number` is the status */
    VP_JOB_SIGNALED,    /* `number` is the signal */
    VP_JOB_ASKED_TO_END,
    VP_JOB_TIMED_OUT
};

struct vp_job_outcome {
    enum vp_job_ending ending;
    int number;
    int64_t duration_ns;
    pid_t stragglers[VP_MOST_STRAGGLERS]; /* that were killed after the program had ended */
    int straggler_count;
};

/* Call it first. From then on, a signal that would end the command waits for vp_job_run or for
 * vp_job_release_signals, so that the command can clear up. */
void vp_job_hold_signals(void);
void vp_job_release_signals(void);

/* Returns false if the command was told to stop, or has said what went wrong. */
bool vp_job_run(const struct vp_job *job, struct vp_job_outcome *outcome);

#endif
