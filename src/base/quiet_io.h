/* File calls that the host program cannot notice: no signal, no cancellation point, errno kept. */
#ifndef VP_BASE_QUIET_IO_H
#define VP_BASE_QUIET_IO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* Returns 0 or an errno value. *written counts what got out either way. */
int vp_quiet_write(int fd, const char *data, size_t length, size_t *written);

/* As pwrite, fallocate and ftruncate. Each returns 0 or an errno value. */
int vp_quiet_write_at(int fd, const void *data, size_t length, uint64_t offset);
int vp_quiet_allocate(int fd, int mode, uint64_t offset, uint64_t length);
int vp_quiet_truncate(int fd, uint64_t size);

/* Returns a close-on-exec descriptor, or minus an errno value. New files are the user's alone. */
int vp_quiet_open(const char *path, int flags);
void vp_quiet_close(int fd);

/* The program gets the lowest free numbers, and must get the ones that it would without us.
 * Returns the new, close-on-exec descriptor; or minus an errno value, with the old one still open.
 */
int vp_quiet_move_high(int fd);
int vp_quiet_move_aside(int fd); /* the same, but a failure returns the old one */

/* Reads up to capacity - 1 bytes and ends them with a NUL. Returns how many it read. */
size_t vp_quiet_read_file(const char *path, char *buffer, size_t capacity);

bool vp_quiet_stat(int fd, struct stat *out);
bool vp_quiet_stat_path(const char *path, struct stat *out); /* follows no link */

static inline bool vp_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

#endif
