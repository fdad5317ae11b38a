/* Preloaded, it makes every file seem to lie on NFS. */
#include <linux/magic.h>
#include <sys/vfs.h>

int fstatfs(int fd, struct statfs *system)
{
    (void)fd;
    *system = (struct statfs){.f_type = NFS_SUPER_MAGIC};
    return 0;
}
