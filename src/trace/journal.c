#include "trace/journal.h"

#include "base/clock.h"
#include "base/quantity.h"
#include "base/quiet_io.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#define HEADER_BYTES sizeof(struct vp_journal_header)
#define STEPS 16 /* the start rises by such a part of the ring at a time */
#define LEASE_AGAIN_AFTER (100 * VP_MS)
#define SHARED_MEMORY_PARTS 256 /* PyTorch's data loaders need it too */
#define SHARED_MEMORY_PARTS_FOR_ALL 16
#define MOST_SHARED_MEMORY (2 * VP_MIB)
#define LEAST_SHARED_MEMORY (64 * VP_KIB)
#define STALE_AFTER_S (24 * 3600)

/* An overlay does not say what lies under it. Of those that copy on write, Btrfs counts no inodes,
 * and ZFS lists no extents. */
static bool overlay_writes_in_place(int fd, const struct statfs *system)
{
    struct fiemap extents = {.fm_length = 1};
    return system->f_files && syscall(SYS_ioctl, fd, FS_IOC_FIEMAP, &extents) == 0;
}

bool vp_journal_can_map(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == TMPFS_MAGIC ||
            (system.f_type == OVERLAYFS_SUPER_MAGIC && overlay_writes_in_place(fd, &system)));
}

/* To give up a lease that we do not hold is harmless. */
bool vp_journal_can_lease(int fd)
{
    return syscall(SYS_fcntl, fd, F_SETLEASE, F_UNLCK) == 0 || errno == EAGAIN;
}

static uint64_t file_bytes(const struct vp_journal *journal)
{
    return HEADER_BYTES + journal->header.size;
}

static bool is_ours(const struct vp_journal *journal, struct stat *now)
{
    return journal->is_open && vp_quiet_stat(journal->fd, now) &&
           vp_same_file(now, &journal->identity);
}

static long control(const struct vp_journal *journal, int command, long argument)
{
    return syscall(SYS_fcntl, journal->fd, command, argument);
}

/* The kernel signals a lease's owner when someone waits, and the program must never get that
 * signal. So this thread is the owner for the moment, with the signal blocked, and then nobody. */
static bool take_lease_quietly(const struct vp_journal *journal)
{
    sigset_t urgent, old_mask;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    struct f_owner_ex self = {F_OWNER_TID, (pid_t)syscall(SYS_gettid)};
    if (control(journal, F_SETSIG, SIGURG) != 0 || control(journal, F_SETOWN_EX, (long)&self) != 0)
        return false;
    sigprocmask(SIG_BLOCK, &urgent, &old_mask);
    bool is_taken = control(journal, F_SETLEASE, F_WRLCK) == 0;
    control(journal, F_SETOWN, 0);
    if (is_taken && control(journal, F_GETLEASE, 0) != F_WRLCK)
        syscall(SYS_rt_sigtimedwait, &urgent, NULL, &(struct timespec){0}, _NSIG / 8);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    return is_taken;
}

static void stop_storing(struct vp_journal *journal)
{
    journal->may_store = false;
    journal->quick_bytes = 0;
    control(journal, F_SETLEASE, F_UNLCK);
}

/* Our own writes make a file that was emptied long again, so its size is not enough. */
static bool is_unspoiled(const struct vp_journal *journal)
{
    struct stat now;
    struct vp_journal_header found;
    return is_ours(journal, &now) && now.st_nlink && (uint64_t)now.st_size == file_bytes(journal) &&
           syscall(SYS_pread64, journal->fd, &found, sizeof found, 0) == sizeof found &&
           memcmp(&found, &journal->header, sizeof found) == 0;
}

/* Whoever had the file may have left holes in it, or on XFS a copy that shares its blocks. */
static bool has_all_its_blocks(const struct vp_journal *journal)
{
    int error = vp_quiet_allocate(journal->fd, FALLOC_FL_UNSHARE_RANGE, 0, file_bytes(journal));
    if (error == EOPNOTSUPP)
        error = vp_quiet_allocate(journal->fd, 0, 0, file_bytes(journal));
    return !error;
}

static void try_storing(struct vp_journal *journal)
{
    if (!journal->mapped || (journal->needs_lease && !take_lease_quietly(journal)))
        return;
    journal->may_store = is_unspoiled(journal) && has_all_its_blocks(journal);
    if (!journal->may_store)
        stop_storing(journal);
}

static void put(struct vp_journal *journal, uint64_t offset, const void *bytes, size_t length)
{
    if (journal->may_store)
        memcpy((uint8_t *)journal->mapped + offset, bytes, length);
    else if (!journal->has_failed)
        journal->has_failed = vp_quiet_write_at(journal->fd, bytes, length, offset) != 0;
}

static void publish(struct vp_journal *journal, uint64_t *member, uint64_t value)
{
    size_t offset = (size_t)((uint8_t *)member - (uint8_t *)&journal->header);
    *member = value;
    if (journal->may_store) /* an exchange, so that no store passes it in either direction */
        __atomic_exchange_n((uint64_t *)(void *)journal->mapped + offset / sizeof value, value,
                            __ATOMIC_SEQ_CST);
    else
        put(journal, offset, member, sizeof *member);
}

/* The descriptor's number may have gone to one of the program's files. */
static bool can_write(struct vp_journal *journal)
{
    struct stat now;
    journal->has_failed |= !journal->may_store && !is_ours(journal, &now);
    return journal->is_open && !journal->has_failed;
}

bool vp_journal_open(struct vp_journal *journal, uint64_t key, uint64_t size,
                     enum vp_journal_mapping mapping)
{
    unlink(journal->path);
    int fd = vp_quiet_open(journal->path, O_RDWR | O_CREAT | O_EXCL);
    if (fd < 0)
        return false;
    journal->fd = fd = vp_quiet_move_aside(fd);
    journal->is_open = true;
    journal->has_failed = false;
    journal->header = (struct vp_journal_header){.key = key, .size = size};
    memcpy(journal->header.magic, VP_JOURNAL_MAGIC, sizeof journal->header.magic);
    vp_quiet_stat(fd, &journal->identity);
    put(journal, 0, &journal->header, HEADER_BYTES);
    if (journal->has_failed || vp_quiet_truncate(fd, file_bytes(journal)) != 0) {
        vp_journal_close(journal, true);
        return false;
    }
    void *mapped = mapping != VP_MAP_NEVER && vp_journal_can_map(fd)
                       ? mmap(NULL, file_bytes(journal), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                       : MAP_FAILED;
    if (mapped != MAP_FAILED) {
        madvise(mapped, file_bytes(journal), MADV_DONTFORK);
        journal->mapped = mapped;
        journal->needs_lease = mapping == VP_MAP_IF_LEASED || vp_journal_can_lease(fd);
        try_storing(journal);
    }
    return true;
}

void vp_journal_restart(struct vp_journal *journal, uint64_t segment, uint64_t position)
{
    struct vp_journal_header *header = &journal->header;
    journal->quick_bytes = 0;
    if (!can_write(journal))
        return;
    publish(journal, &header->end, 0);
    publish(journal, &header->start, position);
    publish(journal, &header->segment, segment);
    publish(journal, &header->end, position);
}

void vp_journal_add_slowly(struct vp_journal *journal, const uint8_t *bytes, size_t length)
{
    struct vp_journal_header *header = &journal->header;
    uint64_t size = header->size, end = header->end + length;
    if (!can_write(journal))
        return;
    if (end > header->start + size)
        publish(journal, &header->start, (end - size + size / STEPS) & ~(uint64_t)(VP_WORD - 1));
    for (uint64_t at = header->end, piece; at < end; at += piece, bytes += piece) {
        piece = vp_min(end - at, size - at % size);
        put(journal, HEADER_BYTES + at % size, bytes, piece);
    }
    publish(journal, &header->end, end);
    if (journal->may_store) {
        journal->cursor = (uint8_t *)(journal->mapped + 1) + end % size;
        journal->quick_bytes = vp_min(size - end % size, header->start + size - end);
    }
}

bool vp_journal_tend(struct vp_journal *journal, int64_t now)
{
    struct stat status;
    if (journal->has_failed || !is_ours(journal, &status) || !status.st_nlink)
        return false;
    if (journal->may_store) {
        if (journal->needs_lease ? control(journal, F_GETLEASE, 0) == F_WRLCK
                                 : is_unspoiled(journal))
            return true;
        stop_storing(journal);
        journal->lease_at = now + LEASE_AGAIN_AFTER;
    } else if (now >= journal->lease_at) {
        journal->lease_at = now + LEASE_AGAIN_AFTER;
        try_storing(journal);
    }
    return journal->may_store || is_unspoiled(journal);
}

void vp_journal_stop_mapping(struct vp_journal *journal)
{
    struct stat now;
    if (!journal->mapped)
        return;
    if (is_ours(journal, &now))
        stop_storing(journal);
    munmap(journal->mapped, file_bytes(journal));
    journal->mapped = NULL;
    journal->may_store = false;
    journal->quick_bytes = 0;
}

void vp_journal_close(struct vp_journal *journal, bool deletes)
{
    struct stat now;
    if (!journal->is_open)
        return;
    if (deletes && vp_quiet_stat_path(journal->path, &now) &&
        vp_same_file(&now, &journal->identity))
        unlink(journal->path);
    vp_journal_stop_mapping(journal);
    if (is_ours(journal, &now))
        vp_quiet_close(journal->fd);
    journal->is_open = false;
}

void vp_journal_disown(struct vp_journal *journal)
{
    struct stat now;
    if (is_ours(journal, &now))
        vp_quiet_close(journal->fd);
    journal->is_open = false;
}

/* The user's journals in shared memory. */
struct leftovers {
    uint64_t bytes;
    struct timespec oldest_at;
    char oldest[NAME_MAX + 1];
};

static bool is_earlier(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

/* Deletes the stale ones on its way. */
static void count_leftovers(DIR *folder, struct leftovers *left)
{
    left->bytes = 0;
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        struct stat found;
        if (strncmp(name, VP_SHARED_MEMORY_PREFIX, strlen(VP_SHARED_MEMORY_PREFIX)) != 0 ||
            syscall(SYS_newfstatat, dirfd(folder), name, &found, AT_SYMLINK_NOFOLLOW) != 0 ||
            found.st_uid != geteuid())
            continue;
        if (time(NULL) - found.st_mtime > STALE_AFTER_S) {
            unlinkat(dirfd(folder), name, 0);
            continue;
        }
        if (!left->bytes || is_earlier(found.st_mtim, left->oldest_at)) {
            left->oldest_at = found.st_mtim;
            memcpy(left->oldest, name, strlen(name) + 1);
        }
        left->bytes += (uint64_t)found.st_size;
    }
}

/* A process that still runs makes its own again. */
static bool clear_shared_memory(uint64_t most_bytes)
{
    static struct leftovers left;
    DIR *folder = opendir(VP_SHARED_MEMORY);
    if (!folder)
        return false;
    do
        count_leftovers(folder, &left);
    while (left.bytes > most_bytes && unlinkat(dirfd(folder), left.oldest, 0) == 0);
    closedir(folder);
    return true;
}

uint64_t vp_journal_room_in_shared_memory(void)
{
    struct statfs system;
    if (statfs(VP_SHARED_MEMORY, &system) != 0)
        return 0;
    uint64_t block = (uint64_t)system.f_bsize;
    uint64_t for_all = vp_min(system.f_blocks * block / SHARED_MEMORY_PARTS_FOR_ALL, VP_GIB);
    uint64_t part = system.f_bavail * block / SHARED_MEMORY_PARTS;
    if (!clear_shared_memory(for_all) || part < LEAST_SHARED_MEMORY)
        return 0;
    return vp_min(part, MOST_SHARED_MEMORY) & ~(4 * VP_KIB - 1);
}
