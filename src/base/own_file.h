/* A file that the library appends to inside a host that may close its descriptor, and the numbered
 * segments that it leaves behind. The caller locks. All failures together cost one warning. */
#ifndef VP_BASE_OWN_FILE_H
#define VP_BASE_OWN_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Set the first four members. */
struct vp_own_file {
    const char *noun; /* for the warning */
    int fd;           /* -1 while there is no file */
    char path[PATH_MAX];
    uint64_t budget;  /* for all its segments */
    uint64_t segment; /* from 1 */
    struct stat identity;
    bool awaits_next; /* a segment was set aside, and its successor could not be made */
};

/* The most that one segment may hold. */
uint64_t vp_own_file_room(const struct vp_own_file *file);

/* Never opens what already exists. Returns 0 or an errno value, and does not warn. */
int vp_own_file_create(struct vp_own_file *file);

/* Call before each use of the descriptor. Returns false, for good, if the file is gone. */
bool vp_own_file_secure(struct vp_own_file *file, struct stat *now);

/* Renames the file to PATH.SEGMENT, deletes the oldest past the budget, and starts the next.
 * If only that last step fails, the next call repeats only that. */
bool vp_own_file_rotate(struct vp_own_file *file);

/* Starts a segment again whose opening could not be written. Rotating would cost a good one. */
bool vp_own_file_empty(struct vp_own_file *file);

void vp_own_file_close(struct vp_own_file *file);
void vp_own_file_warn(const struct vp_own_file *file, const char *verb, int error);

#endif
