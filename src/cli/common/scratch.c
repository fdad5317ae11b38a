#include "cli/common/scratch.h"

#include "base/text.h"
#include "cli/common/command.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define RUN_PREFIX "run-"
#define LONGEST_TMPDIR 1024
#define LEASE_DESCRIPTOR 200 /* clear of the low numbers that programs and shells count on */

static bool private_root(char root[static PATH_MAX], struct vp_text *path)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || parent[0] != '/' || strlen(parent) > LONGEST_TMPDIR ||
        access(parent, W_OK | X_OK) != 0)
        parent = "/tmp";
    *path = vp_text_over(root, PATH_MAX);
    vp_text_add(path, "%s/vrampool-%u", parent, getuid());

    struct stat status;
    if ((mkdir(root, 0700) != 0 && errno != EEXIST) || lstat(root, &status) != 0) {
        vp_tell("cannot make %s: %s. Set TMPDIR to a writable folder.", root, strerror(errno));
        return false;
    }
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 022)) {
        vp_tell("%s is not a private folder of yours. Remove it, or set TMPDIR.", root);
        return false;
    }
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void vp_scratch_remove(const char *folder)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* The process id covers a program that closes its descriptors; the lock covers descendants that
 * outlive it. */
static void remove_if_abandoned(const char *root, const char *name)
{
    if (strncmp(name, RUN_PREFIX, strlen(RUN_PREFIX)) != 0)
        return;
    pid_t maker = (pid_t)strtol(name + strlen(RUN_PREFIX), NULL, 10);
    if (maker <= 0 || kill(maker, 0) == 0)
        return;
    char folder[PATH_MAX];
    struct vp_text path = vp_text_over(folder, sizeof folder);
    vp_text_add(&path, "%s/%s", root, name);
    int lease = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (lease < 0)
        return;
    if (flock(lease, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        vp_scratch_remove(folder);
    close(lease);
}

static void sweep(const char *root)
{
    DIR *listing = opendir(root);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        remove_if_abandoned(root, entry->d_name);
    closedir(listing);
}

bool vp_scratch_make(char folder[static PATH_MAX])
{
    struct vp_text path;
    if (!private_root(folder, &path))
        return false;
    sweep(folder);
    vp_text_add(&path, "/" RUN_PREFIX "%d-XXXXXX", getpid());
    if (!mkdtemp(folder)) {
        vp_tell("cannot make %s: %s", folder, strerror(errno));
        return false;
    }
    int lease = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lease >= 0) {
        flock(lease, LOCK_SH | LOCK_NB);
        fcntl(lease, F_DUPFD, LEASE_DESCRIPTOR);
        close(lease);
    }
    return true;
}

bool vp_scratch_alias(const char *folder, char alias[PATH_MAX])
{
    struct vp_text path;
    struct stat target;
    if (!private_root(alias, &path))
        return false;
    if (stat(folder, &target) == 0) {
        vp_text_add(&path, "/link-%" PRIxMAX "-%" PRIxMAX, (uintmax_t)target.st_dev,
                    (uintmax_t)target.st_ino);
        struct stat linked;
        if (stat(alias, &linked) != 0 || linked.st_dev != target.st_dev ||
            linked.st_ino != target.st_ino)
            unlink(alias);
        if (symlink(folder, alias) == 0 || errno == EEXIST)
            return true;
    }
    vp_tell("cannot link to %s from %s: %s", folder, alias, strerror(errno));
    return false;
}
