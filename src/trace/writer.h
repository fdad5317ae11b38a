/* The process's trace. Any thread may write, also under a device's lock. Times are those of
 * vp_clock_now. Call nothing here, but open, unless vp_tracing is set. */
#ifndef VP_TRACE_WRITER_H
#define VP_TRACE_WRITER_H

#include "base/lock.h"
#include "base/oom.h"
#include "base/text.h"
#include "trace/sites.h"

/* Settled before any device is in use. */
extern bool vp_tracing;

/* `stem` is the path without its suffix. `line`s are the log's, with which each segment opens. */
void vp_trace_open(const char *stem, size_t stem_length, int64_t origin,
                   const struct vp_text *start_line);
void vp_trace_add_device(int device, const struct vp_text *line);

void vp_trace_change(int device, const struct vp_change *change);

/* Returns the time that it recorded. */
int64_t vp_trace_oom(struct vp_site *site, const struct vp_oom_record *refusal);

/* At that refusal, the site had loaded so many bytes of code, in so many modules. */
void vp_trace_oom_code(struct vp_site *site, uint64_t number, uint64_t bytes, uint64_t count);
void vp_trace_exit(int status);

/* The host spent so long freeing the site's memory, or in its copy of pageable memory. */
void vp_trace_stall(struct vp_site *site, int64_t ns);
void vp_trace_pageable(struct vp_site *site, int64_t ns, uint64_t bytes);

struct vp_traced_span {
    int device;
    int what; /* a direction, or VP_SPAN_OF_WORK */
    int64_t start, duration;
    uint64_t bytes, stream;
};
void vp_trace_span(const struct vp_traced_span *span);
void vp_trace_mark(const char *name);

/* Call it often: it writes out what waits in memory, and tries again after a failure. */
void vp_trace_tick(void);

/* Says that there will be no more ticks. */
void vp_trace_stop_ticking(void);
void vp_trace_close(void);

#endif
