/* The log's records about devices. */
#ifndef VP_STATS_RECORDS_H
#define VP_STATS_RECORDS_H

#include "base/oom.h"
#include "base/options.h"
#include "stats/meter.h"

struct vp_device_facts {
    int ordinal;
    char name[256];
    char uuid[48];
    int major, minor;
    uint64_t total_bytes;
    uint64_t limit_bytes; /* or VP_NO_LIMIT */
    bool mps;
    bool vmm;
    bool simulated;
};

struct vp_sample {
    int device;
    enum vp_timing timing;
    int64_t origin; /* when the log began */
    struct vp_gauges gauges;
    struct vp_untracked untracked;
    struct vp_peaks peaks;
    const char *pool_off_reason;
    struct vp_window window;
    bool has_tensors;
    bool has_missed_calls;
    int exit_status; /* of a summary; -1 if unknown */
};

#define VP_LINE_BYTES 4096

struct vp_text vp_device_line(const struct vp_device_facts *facts,
                              char buffer[static VP_LINE_BYTES]);

/* `type` is "sample", "totals" or "summary". */
void vp_record_sample(const char *type, const struct vp_sample *sample);

void vp_record_oom(int64_t since_origin, const struct vp_oom_record *refusal);

/* A reading for the refusals from this number on. */
void vp_record_others(int64_t since_origin, int device, uint64_t number,
                      const struct vp_others *others);
void vp_record_mark(int64_t since_origin, const char *name);

#endif
