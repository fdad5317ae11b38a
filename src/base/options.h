/* The one table of settings. The library, the flags of `vrampool run` and --help all read it. */
#ifndef VP_BASE_OPTIONS_H
#define VP_BASE_OPTIONS_H

#include "base/limit_setting.h"
#include "base/pools.h"

#include <stdbool.h>
#include <stdint.h>

enum vp_free_mode {
    VP_FREE_WAIT,
    VP_FREE_DEFERRED
};
enum vp_fill {
    VP_FILL_AUTO,
    VP_FILL_ZERO,
    VP_FILL_NONE
};
enum vp_timing {
    VP_TIMING_OFF,
    VP_TIMING_COPIES,
    VP_TIMING_ALL
};
enum vp_trace_mode {
    VP_TRACE_OFF,
    VP_TRACE_EVENTS,
    VP_TRACE_STACKS
};
enum vp_verbosity {
    VP_QUIET,
    VP_SUMMARY,
    VP_DEBUG
};

#define VP_CACHE_AUTO UINT64_MAX

struct vp_settings {
    int pool;      /* enum vp_pool_mode */
    int free_mode; /* enum vp_free_mode */
    uint64_t cache_bytes;
    int64_t decay_ns;
    int fill; /* enum vp_fill */
    uint64_t retain_bytes;
    struct vp_limits limits;
    char dir[3072];
    int64_t interval_ns;
    int timing; /* enum vp_timing */
    int trace;  /* enum vp_trace_mode */
    int tensors, nvml;
    uint64_t disk_bytes;
    char run_id[256]; /* empty: take the launcher's */
    int disable;
    int verbosity; /* enum vp_verbosity */
};

struct vp_option_type;

struct vp_option {
    const char *name;     /* "VRAMPOOL_DECAY" */
    const char *flag;     /* "decay" */
    const char *argument; /* for --help: "TIME", "cache|off" */
    const char *fallback; /* the default, as a user would type it; "" when there is none */
    const char *help;
    const struct vp_option_type *type;
    size_t offset;
};

/* Ends with an entry whose name is NULL. */
extern const struct vp_option vp_options[];

void vp_settings_defaults(struct vp_settings *settings);

/* A blank value means the default. A bad one changes nothing, and is explained in `complaint`. */
bool vp_option_set(const struct vp_option *option, const char *value, struct vp_settings *settings,
                   struct vp_text *complaint);

/* The value in force, as JSON: sizes in bytes, times in seconds. */
void vp_option_json(const struct vp_option *option, const struct vp_settings *settings,
                    struct vp_text *out);

typedef void vp_complain_fn(void *self, const char *complaint);

/* Defaults, then NAME=VALUE entries. Complains once for each bad or unknown VRAMPOOL_* entry,
 * and returns how many there were. */
int vp_settings_read(char *const *environment, vp_complain_fn *complain, void *self,
                     struct vp_settings *settings);

#endif
