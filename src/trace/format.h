/* The trace's bytes. docs/internals/trace-format.md describes them. */
#ifndef VP_TRACE_FORMAT_H
#define VP_TRACE_FORMAT_H

#include "base/figures.h"

#include <stddef.h>
#include <string.h>

#define VP_TRACE_MAGIC "VPTRACE\n"
#define VP_TRACE_FORMAT 2
#define VP_TRACE_DEVICES 64
#define VP_MOST_FRAMES 128 /* of each language in a stack */

struct vp_trace_header {
    char magic[8];
    uint32_t format;
    uint32_t is_mapped; /* so it ends in an END record, in a journal beside it, or in zeros */
};

/* A record is a tag and a body of whole words. */
#define VP_WORD 4
#define VP_MOST_BODY_BYTES (2047 * VP_WORD)

enum vp_record_type {
    VP_RECORD_TEXT = 1,
    VP_RECORD_MODULE,
    VP_RECORD_NATIVE_FRAME,
    VP_RECORD_PYTHON_FRAME,
    VP_RECORD_SITE,
    VP_RECORD_SNAPSHOT,
    VP_RECORD_DEVICE_STATE,
    VP_RECORD_SITE_STATE,
    VP_RECORD_SNAPSHOT_END,
    VP_RECORD_MEMORY,
    VP_RECORD_OOM,
    VP_RECORD_STALL,
    VP_RECORD_PAGEABLE,
    VP_RECORD_SPAN,
    VP_RECORD_MARK,
    VP_RECORD_END,
    VP_RECORD_TENSOR,
    VP_RECORD_TENSOR_STATE,
    VP_RECORD_TENSOR_ENTRIES,
    VP_RECORD_TENSOR_STATE_END,
    VP_RECORD_TENSOR_LEVELS,
    VP_RECORD_OOM_CODE,
    VP_RECORD_EXIT,
    VP_RECORD_CHAPTER,
    VP_RECORD_TYPES
};

/* The flags of a snapshot. */
enum {
    VP_SNAPSHOT_KEEPS_FIRST = 1, /* segment 1 outlasts the later ones */
    VP_SNAPSHOT_FOLLOWS_LOSS = 2 /* someone emptied, renamed or deleted the segment before */
};

/* What an END record says. */
enum vp_trace_ending {
    VP_END_OF_SEGMENT,
    VP_END_AT_EXIT,
    VP_END_OF_ROOM /* the process goes on, and the trace only if the disk gets room again */
};

/* The first five are the device's own memory, and add up to its live bytes. */
enum vp_kind {
    VP_KIND_BLOCK,
    VP_KIND_HANDLE,
    VP_KIND_STREAM_ORDERED,
    VP_KIND_GRAPH,
    VP_KIND_ARRAY,
    VP_KIND_MANAGED,
    VP_KIND_PINNED,
    VP_KIND_IMPORT,
    VP_KIND_RESERVE, /* of a pool of the driver's */
    VP_KIND_COPY,
    VP_KIND_NONE,
    VP_KIND_TENSOR,
    VP_KINDS
};

/* What happens inside a framework's cache. A segment is memory that the cache has from the driver,
 * and a pass is a backward pass. */
enum vp_tensor_action {
    VP_TENSOR_ALLOC,
    VP_TENSOR_FREE,
    VP_TENSOR_SEGMENT_ALLOC,
    VP_TENSOR_SEGMENT_FREE,
    VP_TENSOR_RESERVED, /* the cache's size is now so many bytes */
    VP_TENSOR_PASS_BEGIN,
    VP_TENSOR_PASS_END,
    VP_TENSOR_STEP,  /* an optimizer's step begins */
    VP_TENSOR_ERROR, /* the cache could not serve so many bytes, and raised an error */
    VP_TENSOR_STEP_END,
    VP_TENSOR_ACTIONS
};

/* How far training has come. A step counts from its call, so what it makes has its number. */
struct vp_progress {
    uint64_t passes, steps;
    bool in_pass, in_step;
    bool has_stepped; /* since the last pass: a second optimizer's step is part of the same one */
};

static inline void vp_progress_apply(struct vp_progress *progress, enum vp_tensor_action action)
{
    if (action == VP_TENSOR_PASS_BEGIN) {
        progress->passes++;
        progress->in_pass = true;
        progress->has_stepped = false;
    } else if (action == VP_TENSOR_PASS_END) {
        progress->in_pass = false;
    } else if (action == VP_TENSOR_STEP) {
        progress->steps += !progress->has_stepped || !progress->passes;
        progress->in_step = progress->has_stepped = true;
    } else if (action == VP_TENSOR_STEP_END) {
        progress->in_step = false;
    }
}

/* Why a state of the tensors was written. */
enum vp_tensor_state_kind {
    VP_STATE_OPENING,  /* each later event follows it */
    VP_STATE_GLIMPSE,  /* the events around it are in chapters, if anywhere */
    VP_STATE_AT_ERROR, /* a glimpse of the moment at which the cache raised an error */
    VP_STATE_GIVEN_UP  /* our sum and PyTorch's have parted, so nothing about tensors holds */
};

/* The flags of a state's entry. */
enum {
    VP_ENTRY_LIVE = 1,
    VP_ENTRY_AT_PEAK = 2,
    VP_ENTRY_SEGMENT = 4,
    VP_ENTRY_EXPANDABLE = 8
};

#define VP_MOST_LEVELS 64

/* A span is a copy or memset in one direction, or else this. */
#define VP_SPAN_OF_WORK VP_DIRECTIONS

/* clang-format off */
/* Format 1 has the first so many of VP_GAUGES. */
#define VP_FORMAT_1_GAUGES 8

#define VP_TRACED_TOTALS(X) \
    X(peaks.live) X(peaks.owned) X(peaks.mapped) X(window_counts.allocs) X(window_counts.frees) \
    X(window_counts.pool_hits) X(window_counts.driver_allocs) X(window_counts.ooms) \
    X(window_counts.additional_owned_bytes) X(window_counts.newly_mapped_bytes) \
    X(window_counts.oom_errors)
/* clang-format on */

static inline uint32_t vp_tag_of(unsigned type, const uint8_t *body, size_t words)
{
    uint32_t low = type | (uint32_t)words << 5, check = low;
    for (size_t at = 0; at < words; at++) {
        uint32_t word;
        memcpy(&word, body + at * VP_WORD, VP_WORD);
        check = (check ^ word) * UINT32_C(0x9e3779b1);
        check ^= check >> 15;
    }
    return low | (check * UINT32_C(0x9e3779b1) & 0xffff0000);
}

static inline unsigned vp_tag_type(uint32_t tag)
{
    return tag & 31;
}

static inline size_t vp_tag_words(uint32_t tag)
{
    return (tag & 0xffff) >> 5;
}

#endif
