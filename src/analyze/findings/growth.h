/* What has grown since a moment. The files are read twice: first to find the moment in each
 * process, then to learn who held memory at it. */
#ifndef VP_ANALYZE_FINDINGS_GROWTH_H
#define VP_ANALYZE_FINDINGS_GROWTH_H

#include "analyze/model/listener.h"

/* Of tensors, or of live bytes. Starts zeroed, which means unknown. */
struct vp_change_since {
    bool known, has_holders;
    bool is_exact; /* else the files do not show the moment, and `from_s` is the nearest they do */
    double from_s;
    double until_s; /* 0 for the end; else the last allocation of a program that then exited */
    int64_t before_bytes, after_bytes;
    struct vp_holders grown; /* by how much, largest first */
};

struct vp_device_growth {
    double since_s; /* NaN if the process has no such moment */
    bool is_mark;
    struct vp_change_since tensors, live;
};

struct vp_growth;

/* `since` is a mark's name; or a time before the end, such as "10m"; or after the start, "+90s"; or
 * in UTC, "2026-01-31T12:00:00Z". Sets the listener for the first reading. */
struct vp_growth *vp_growth_begin(const char *since, struct vp_listener *listener);

/* Takes the first reading, and sets the listener for the second. False if no process has the
 * moment. */
bool vp_growth_find_moments(struct vp_growth *growth, const struct vp_model *model,
                            struct vp_listener *listener);

/* Of the second reading's device. The caller frees it. */
struct vp_device_growth vp_growth_of(struct vp_growth *growth, const struct vp_process *process,
                                     const struct vp_model_device *device);
void vp_device_growth_free(struct vp_device_growth *grown);

void vp_growth_free(struct vp_growth *growth);

#endif
