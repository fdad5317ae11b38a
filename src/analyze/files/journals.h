/* Reads the journals of a process that runs or was killed: what its trace's files still lack. */
#ifndef VP_ANALYZE_FILES_JOURNALS_H
#define VP_ANALYZE_FILES_JOURNALS_H

#include "trace/reader.h"

struct vp_journaled {
    uint64_t key;
    struct vp_excerpt tail;     /* of the segment below */
    uint64_t segment;           /* 0 if there is no journal */
    uint64_t file_bytes;        /* how long the trace's file was just afterwards */
    struct vp_excerpt chapters; /* from the start of one */
    char *busy_path;            /* a journal whose process did not let us in, or NULL */
};

/* `trace` is any segment's path. Only journals with the key of its snapshots are read. */
struct vp_journaled vp_journaled_read(const char *trace, uint64_t key);
void vp_journaled_free(struct vp_journaled *journaled);

#endif
