/* A file of fixed size with a copy of a stream's latest bytes, so that they outlive a kill.
 *
 * A store into a mapped file costs next to nothing, but raises SIGBUS if the file has been
 * truncated, or if the disk has no room for the page. So we store only where the file system writes
 * allocated blocks in place, and only while we hold a write lease on the file. With a lease, the
 * kernel makes anyone else who opens or truncates the file wait, root too. vp_journal_tend notices
 * that, stops storing and lets them in. Until it gets the lease back and has checked the file, each
 * addition is a plain write, which can fail but cannot fault.
 *
 * Sandboxes such as gVisor have no leases, and their system calls are too slow to make for each
 * addition. There we store without one, but only in shared memory, where nobody rotates logs.
 *
 * The caller locks, and keeps errno. */
#ifndef VP_TRACE_JOURNAL_H
#define VP_TRACE_JOURNAL_H

#include "base/hot.h"
#include "trace/journal_format.h"

#include <limits.h>
#include <sys/stat.h>

/* Records follow each other, so the line that a later one needs can be on its way meanwhile. */
#define VP_WRITE_AHEAD 128

/* All zeros is a closed one, to which one may still add. */
struct vp_journal {
    uint8_t *cursor;
    uint64_t quick_bytes; /* so many can be stored at the cursor with no more ado */
    struct vp_journal_header header;
    struct vp_journal_header *mapped; /* or NULL */
    bool is_open, has_failed;
    bool may_store, needs_lease;
    int fd;
    int64_t lease_at; /* when to ask for it again */
    struct stat identity;
    char path[PATH_MAX];
};

/* Whether a store into the allocated pages of the descriptor's file needs no room on its disk, and
 * waits for no server. */
bool vp_journal_can_map(int fd);

/* Whether its file system and the kernel have leases at all. */
bool vp_journal_can_lease(int fd);

enum vp_journal_mapping {
    VP_MAP_NEVER,
    VP_MAP_IF_LEASED,
    VP_MAP_EVEN_UNLEASED /* where there are no leases */
};

/* Set `path` first. It takes the place of any file there. */
bool vp_journal_open(struct vp_journal *journal, uint64_t key, uint64_t size,
                     enum vp_journal_mapping mapping);

/* The next byte added is the segment's at that position. */
void vp_journal_restart(struct vp_journal *journal, uint64_t segment, uint64_t position);

VP_RARE void vp_journal_add_slowly(struct vp_journal *journal, const uint8_t *bytes, size_t length);

/* For a few words that were just stored one by one: memcpy's wide loads would wait for those. */
static inline void vp_copy_words(uint8_t *to, const uint8_t *from, size_t length)
{
    for (size_t at = 0; at < length; at += VP_WORD) {
        uint32_t word;
        memcpy(&word, from + at, VP_WORD);
        *(volatile uint32_t *)(void *)(to + at) = word;
    }
}

/* A kill leaves all of the bytes or none. */
static inline void vp_journal_add(struct vp_journal *journal, const uint8_t *bytes, size_t length)
{
    if (length > journal->quick_bytes) {
        if (journal->is_open)
            vp_journal_add_slowly(journal, bytes, length);
        return;
    }
    __builtin_prefetch(journal->cursor + VP_WRITE_AHEAD, 1);
    vp_copy_words(journal->cursor, bytes, length);
    journal->cursor += length;
    journal->quick_bytes -= length;
    journal->header.end += length;
    __atomic_store_n(&journal->mapped->end, journal->header.end, __ATOMIC_RELEASE);
}

/* Call it often, and before an addition that follows a long silence: the kernel takes a lease away
 * from a process that has kept someone waiting for 45 s. Returns false if the file is closed,
 * spoiled or deleted; open it again then. */
bool vp_journal_tend(struct vp_journal *journal, int64_t now);

/* For when nobody will tend it any more. */
void vp_journal_stop_mapping(struct vp_journal *journal);

void vp_journal_close(struct vp_journal *journal, bool deletes);

/* In a forked child, whose copy of the descriptor would keep the lease after our death. */
void vp_journal_disown(struct vp_journal *journal);

/* How large one in shared memory may be; 0 if there is none. It also clears away those that the
 * user's killed processes left there long ago, or in such numbers that they crowd it. */
uint64_t vp_journal_room_in_shared_memory(void);

#endif
