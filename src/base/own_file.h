/* A file that the library appends to, and the numbered segments that it leaves behind. The host may
 * close its descriptor, and anyone may empty, rename or delete it. The caller locks. All failures
 * together cost one warning. */
#ifndef VP_BASE_OWN_FILE_H
#define VP_BASE_OWN_FILE_H

#include "base/disk_room.h"

#include <limits.h>
#include <stddef.h>
#include <sys/stat.h>

#define VP_LARGEST_SEGMENT (UINT64_C(64) << 20)
#define VP_SUFFIX_LENGTH 6 /* of the log's and the trace's */

/* Set the first four members. */
struct vp_own_file {
    const char *noun; /* for the warning */
    enum vp_disk_user user;
    int fd; /* -1 while there is no file */
    char path[PATH_MAX];

    uint64_t segment; /* from 1 */
    uint64_t size;    /* as we left it */
    uint64_t spare;   /* set it to have so many bytes past the end allocated, for a full disk */
    uint64_t allocated;
    struct stat identity, folder;
    int64_t displaced_at; /* when it was first missed under its name, or 0 */

    uint64_t oldest, newest; /* the numbers in the names of the old segments, or 0 */
    bool keeps_first;        /* set it to have segment 1 outlast the later ones */
    uint64_t kept;           /* the number in that one's name, or 0 */
    uint64_t old_bytes;
    char other_path[PATH_MAX + 24]; /* here, because the caller's stack may be small */
};

/* The most that one segment should hold. It falls when the disk fills. */
uint64_t vp_own_file_room(const struct vp_own_file *file);

/* Makes the folders and the first segment. Never opens what already exists. Returns 0 or an errno
 * value, and does not warn. After the process's first file, it makes no folder above the file's own
 * that was there before: that one is the program's, which may want it gone or make it itself. */
int vp_own_file_create(struct vp_own_file *file);

/* Whether the descriptor leads to our file, and nobody else has changed its size. */
bool vp_own_file_is_intact(struct vp_own_file *file);

/* Whether it has been renamed or deleted. If its folder was moved, the path follows that instead.
 * `with_delay` says no for as long as a new one must wait. */
bool vp_own_file_is_displaced(struct vp_own_file *file, bool with_delay);

/* Whether to wait before replacing a file in its folder that was first missed at that time. A new
 * one would be in the way of whoever is deleting the folder, or of logrotate's own. */
bool vp_own_file_must_wait(struct vp_own_file *file, int64_t missed_at);

/* Deletes the oldest segments until so many more bytes fit. Returns whether they do. */
bool vp_own_file_make_room(struct vp_own_file *file, uint64_t bytes);

/* Returns 0 or an errno value: ESTALE if the file is not intact, and ENOSPC also past its share of
 * the disk. `size` counts what got out either way. Bytes that `have_room` take the spare, or the
 * place of a journal. */
int vp_own_file_append(struct vp_own_file *file, const void *bytes, size_t length, bool have_room);

/* Cuts it back to `size`, which also gives up the spare. */
bool vp_own_file_shorten(struct vp_own_file *file, uint64_t size);

/* Puts an empty file under the name. What is left of the present one becomes PATH.N, unless it was
 * cut short. One that is not `worth_keeping` is emptied, and the new one takes over its segment
 * number. After a failure, call it again later. */
bool vp_own_file_begin_next(struct vp_own_file *file, bool worth_keeping);

void vp_own_file_close(struct vp_own_file *file);
void vp_own_file_warn(const struct vp_own_file *file, const char *verb, int error);

#endif
