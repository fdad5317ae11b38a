/* Preloaded, it makes every file but those in shared memory seem to lie on NFS. */
#include <linux/magic.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/vfs.h>

int fstatfs(int fd, struct statfs *system)
{
    struct stat file, shared;
    bool is_shared =
        fstat(fd, &file) == 0 && stat("/dev/shm/.", &shared) == 0 && file.st_dev == shared.st_dev;
    *system = (struct statfs){.f_type = is_shared ? TMPFS_MAGIC : NFS_SUPER_MAGIC};
    return 0;
}
