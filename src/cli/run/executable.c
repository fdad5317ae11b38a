#include "cli/run/executable.h"

#include "base/text.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool is_runnable(const char *path, struct stat *status)
{
    return stat(path, status) == 0 && S_ISREG(status->st_mode) && access(path, X_OK) == 0;
}

static bool resolve(const char *program, char found[static PATH_MAX], struct stat *status)
{
    const char *folders = strchr(program, '/') ? "" : getenv("PATH");
    if (!folders)
        folders = "/bin:/usr/bin";
    for (;; folders++) {
        int length = (int)strcspn(folders, ":");
        struct vp_text path = vp_text_over(found, PATH_MAX);
        vp_text_add(&path, "%.*s%s%s", length, folders, length ? "/" : "", program);
        if (is_runnable(found, status))
            return true;
        folders += length;
        if (!*folders)
            return false;
    }
}

static bool lacks_interpreter(int file)
{
    Elf64_Ehdr header;
    if (pread(file, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    for (uint64_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        off_t at = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(file, &segment, sizeof segment, at) != sizeof segment ||
            segment.p_type == PT_INTERP)
            return false;
    }
    return true;
}

static bool is_static(const char *path)
{
    /* The loader has no interpreter either, yet preloads for the program that it is given. */
    if (strncmp(basename(path), "ld-", 3) == 0 || strcmp(basename(path), "ld.so") == 0)
        return false;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool lacks = lacks_interpreter(file);
    close(file);
    return lacks;
}

const char *vp_executable_why_no_preload(const char *program)
{
    char path[PATH_MAX];
    struct stat status;
    if (!resolve(program, path, &status))
        return NULL;
    if (is_static(path))
        return "is statically linked";

    struct statvfs mount;
    if (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID))
        return NULL;
    if ((status.st_mode & S_ISUID) && status.st_uid != getuid())
        return "is set-user-ID";
    if ((status.st_mode & S_ISGID) && status.st_gid != getgid())
        return "is set-group-ID";
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return "has file capabilities";
    return NULL;
}
