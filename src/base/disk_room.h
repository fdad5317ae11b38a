/* How many bytes the process's files may take: VRAMPOOL_DISK, and at most a tenth of the room that
 * their disk has for them. When others fill the disk, the files keep the size that they have
 * reached, and grow no further. Any thread may call. */
#ifndef VP_BASE_DISK_ROOM_H
#define VP_BASE_DISK_ROOM_H

#include <stdbool.h>
#include <stdint.h>

enum vp_disk_user {
    VP_DISK_LOG,
    VP_DISK_TRACE,    /* its segments */
    VP_DISK_JOURNALS, /* which come out of the trace's share */
    VP_DISK_USERS
};

void vp_disk_start(uint64_t setting, bool has_trace);

/* Asks the descriptor's file system how much is free, unless it has just been asked. */
void vp_disk_measure(int fd);

/* Whether the disk, and not the setting, is what limits the files. */
bool vp_disk_is_short(void);

/* Without it, what little there is goes to the log. */
bool vp_disk_has_room_for_trace(void);

void vp_disk_note(enum vp_disk_user user, uint64_t taken_bytes);
uint64_t vp_disk_taken(enum vp_disk_user user);

/* The most that the user may take now. The journals' share is the whole of the trace's. */
uint64_t vp_disk_share(enum vp_disk_user user);

#endif
