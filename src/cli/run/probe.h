/* The probe calls the driver only in worker processes, so that it outlives a crash or a hang.
 * They put what they learn in memory that they share with it. */
#ifndef VP_CLI_RUN_PROBE_H
#define VP_CLI_RUN_PROBE_H

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define VP_PROBE_MOST_DEVICES 64
#define VP_PROBE_SURVEY (-1) /* the task of describing the driver; the others are ordinals */

enum vp_probe_verdict {
    VP_VERDICT_OK,
    VP_VERDICT_NO_DRIVER,
    VP_VERDICT_NO_DEVICE,
    VP_VERDICT_FAULT
};

enum vp_check {
    VP_CHECK_CONTEXT,
    VP_CHECK_STREAM,
    VP_CHECK_COPY,
    VP_CHECK_POOL,
    VP_CHECKS
};

struct vp_outcome {
    enum vp_probe_verdict verdict;
    char problem[512], advice[512];
};

struct vp_probe_device {
    char name[256], uuid[48];
    int64_t total_bytes;
    int major, minor;
    bool vmm, host_vmm, pools;
    int checks_passed;         /* they run in order, up to the first that fails */
    char pool_off_reason[256]; /* where the pool keeps nothing by design; else empty */
    struct vp_outcome outcome;
};

struct vp_probe {
    int task;
    atomic_int progress; /* rises with each step */
    char step[64];
    bool finished;

    struct vp_outcome outcome;
    char driver_path[PATH_MAX], driver_release[96];
    int cuda_version;
    bool simulated, nvml;
    int device_count;
    struct vp_probe_device devices[VP_PROBE_MOST_DEVICES];
};

/* Keeps the first failure. Returns false. */
bool vp_outcome_fail(struct vp_outcome *outcome, enum vp_probe_verdict verdict, const char *advice,
                     const char *format, ...) __attribute__((format(printf, 4, 5)));

/* The outcome that the current task answers for. */
struct vp_outcome *vp_probe_outcome(struct vp_probe *probe);

void vp_probe_print_text(const struct vp_probe *probe);
void vp_probe_print_json(const struct vp_probe *probe);

#endif
