/* A journal's bytes: a header, then a ring that holds the latest part of a stream of records. The
 * byte at position P of the stream lies at P % size in the ring. All is little-endian. */
#ifndef VP_TRACE_JOURNAL_FORMAT_H
#define VP_TRACE_JOURNAL_FORMAT_H

#include "trace/format.h"

#include <inttypes.h>
#include <stdio.h>

#define VP_JOURNAL_MAGIC "VPJOURN\n"
#define VP_SHARED_MEMORY "/dev/shm/"
#define VP_SHARED_MEMORY_PREFIX "vrampool-journal-"
#define VP_LARGEST_JOURNAL (UINT64_C(256) << 20)

/* The writer raises `start` before it overwrites, and `end` after it has written. So whoever reads
 * the header, the ring, and the header again may trust from the second start to the first end.
 * For a new segment it lowers `end`, then `start`, and then sets `segment`. */
struct vp_journal_header {
    char magic[8];
    uint64_t key; /* as in the snapshots of the process's trace */
    uint64_t size;
    uint64_t segment; /* whose bytes the stream is; 0 for the chapters */
    uint64_t start, end;
    uint64_t unused[2];
};

enum vp_journal_kind {
    VP_JOURNAL_TAIL,   /* the end of the trace's latest segment */
    VP_JOURNAL_RECENT, /* the chapters */
    VP_JOURNAL_KINDS
};

/* A trace that is FOLDER/STEM.trace has FOLDER/.STEM.tail and FOLDER/.STEM.recent. With a NULL
 * `trace`, the path is that of the one in shared memory. Returns whether it fits. */
static inline bool vp_journal_path(const char *trace, size_t stem_length, uint64_t key,
                                   enum vp_journal_kind kind, char *path, size_t capacity)
{
    const char *suffix = kind == VP_JOURNAL_TAIL ? "tail" : "recent";
    size_t folder_length = trace ? (size_t)(basename(trace) - trace) : 0;
    int length =
        trace ? snprintf(path, capacity, "%.*s.%.*s.%s", (int)folder_length, trace,
                         (int)(stem_length - folder_length), trace + folder_length, suffix)
              : snprintf(path, capacity,
                         VP_SHARED_MEMORY VP_SHARED_MEMORY_PREFIX "%016" PRIx64 ".%s", key, suffix);
    return length > 0 && (size_t)length < capacity;
}

/* The record that opens a chapter. It holds its own position, so a search can find it. */
struct vp_chapter_mark {
    uint32_t tag, position;
};

static inline struct vp_chapter_mark vp_chapter_mark_at(uint64_t position)
{
    uint32_t body = (uint32_t)position;
    return (struct vp_chapter_mark){vp_tag_of(VP_RECORD_CHAPTER, (const uint8_t *)&body, 1), body};
}

static inline bool vp_is_chapter_mark(struct vp_chapter_mark found, uint64_t position)
{
    return found.position == (uint32_t)position && found.tag == vp_chapter_mark_at(position).tag;
}

#endif
