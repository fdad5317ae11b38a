/* The C library's ways to open, make, rename and delete a file, and to start a program, each
 * reduced to one of a few. */
#include "sim/guard/guard.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

/* By assembler name, since the headers turn some of these names into others. */
#define EXPORT(name, function)                                                                     \
    extern __typeof__(function) guard_export_##name __asm__(#name)                                 \
        __attribute__((alias(#function), visibility("default")))

#define HERE(path) ((struct guard_name){AT_FDCWD, path})

static struct guard_next next;

static void find_next(void)
{
#define FIND(name) next.name = (__typeof__(next.name))dlsym(RTLD_NEXT, #name)
    FIND(openat), FIND(fopen), FIND(freopen), FIND(unlinkat), FIND(renameat), FIND(renameat2);
    FIND(mkdirat), FIND(symlinkat), FIND(linkat), FIND(mkostemps), FIND(mkdtemp);
    FIND(execve), FIND(execvpe), FIND(posix_spawn), FIND(posix_spawnp);
}

const struct guard_next *guard_next(void)
{
    /* Another library's constructor may open a file before ours has run. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_next);
    return &next;
}

static int open_guarded(struct guard_name name, int flags, mode_t mode)
{
    struct guard_opening opening;
    guard_open(name, flags, &opening);
    int fd = guard_next()->openat(opening.name.folder, opening.name.path, opening.flags, mode);
    if (fd >= 0 && opening.makes_own)
        guard_made(name, true);
    return fd;
}

static mode_t mode_from(int flags, va_list rest)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

static int hook_openat(int folder, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = mode_from(flags, rest);
    va_end(rest);
    return open_guarded((struct guard_name){folder, path}, flags, mode);
}
EXPORT(openat, hook_openat);
EXPORT(openat64, hook_openat);

static int hook_open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = mode_from(flags, rest);
    va_end(rest);
    return open_guarded(HERE(path), flags, mode);
}
EXPORT(open, hook_open);
EXPORT(open64, hook_open);

static int hook_fortified_openat(int folder, const char *path, int flags)
{
    return open_guarded((struct guard_name){folder, path}, flags, 0);
}
EXPORT(__openat_2, hook_fortified_openat);
EXPORT(__openat64_2, hook_fortified_openat);

static int hook_fortified_open(const char *path, int flags)
{
    return open_guarded(HERE(path), flags, 0);
}
EXPORT(__open_2, hook_fortified_open);
EXPORT(__open64_2, hook_fortified_open);

static int hook_creat(const char *path, mode_t mode)
{
    return open_guarded(HERE(path), O_WRONLY | O_CREAT | O_TRUNC, mode);
}
EXPORT(creat, hook_creat);
EXPORT(creat64, hook_creat);

static int hook_truncate(const char *path, off_t length)
{
    int fd =
        open_guarded(HERE(path), O_WRONLY | O_CLOEXEC | O_NONBLOCK | (length ? 0 : O_TRUNC), 0);
    if (fd < 0)
        return -1;
    int result = ftruncate(fd, length), error = errno;
    close(fd);
    errno = error;
    return result;
}
EXPORT(truncate, hook_truncate);
EXPORT(truncate64, hook_truncate);

static int flags_of(const char *mode)
{
    size_t letters = strcspn(mode, ",");
    int flags = memchr(mode, '+', letters) ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    if (*mode != 'r')
        flags |= O_CREAT | (*mode == 'a' ? O_APPEND : O_TRUNC);
    return flags | (memchr(mode, 'x', letters) ? O_EXCL : 0);
}

static FILE *hook_freopen(const char *path, const char *mode, FILE *old)
{
    struct guard_opening opening;
    guard_open(HERE(path), flags_of(mode), &opening);
    if (opening.flags != flags_of(mode))
        mode = strchr(mode, '+') ? "w+" : "w"; /* the guard has taken the "x" away */
    FILE *stream = old ? guard_next()->freopen(opening.name.path, mode, old)
                       : guard_next()->fopen(opening.name.path, mode);
    if (stream && opening.makes_own)
        guard_made(HERE(path), true);
    return stream;
}
EXPORT(freopen, hook_freopen);
EXPORT(freopen64, hook_freopen);

static FILE *hook_fopen(const char *path, const char *mode)
{
    return hook_freopen(path, mode, NULL);
}
EXPORT(fopen, hook_fopen);
EXPORT(fopen64, hook_fopen);

static int hook_unlinkat(int folder, const char *path, int flags)
{
    return guard_fakes_removal((struct guard_name){folder, path}, flags & AT_REMOVEDIR)
               ? 0
               : guard_next()->unlinkat(folder, path, flags);
}
EXPORT(unlinkat, hook_unlinkat);

static int hook_unlink(const char *path)
{
    return hook_unlinkat(AT_FDCWD, path, 0);
}
EXPORT(unlink, hook_unlink);

static int hook_rmdir(const char *path)
{
    return hook_unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}
EXPORT(rmdir, hook_rmdir);

static int hook_remove(const char *path)
{
    int result = hook_unlink(path);
    return result != 0 && errno == EISDIR ? hook_rmdir(path) : result;
}
EXPORT(remove, hook_remove);

static int hook_renameat2(int from_folder, const char *from, int to_folder, const char *to,
                          unsigned flags)
{
    struct guard_name target = {to_folder, to};
    if (guard_fakes_rename((struct guard_name){from_folder, from}, target, flags))
        return 0;
    int result = flags ? guard_next()->renameat2(from_folder, from, to_folder, to, flags)
                       : guard_next()->renameat(from_folder, from, to_folder, to);
    if (result == 0)
        guard_made(target, false);
    return result;
}
EXPORT(renameat2, hook_renameat2);

static int hook_renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    return hook_renameat2(from_folder, from, to_folder, to, 0);
}
EXPORT(renameat, hook_renameat);

static int hook_rename(const char *from, const char *to)
{
    return hook_renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}
EXPORT(rename, hook_rename);

/* `result` is that of a call that makes a name. */
static int after_making(int result, struct guard_name name)
{
    if (result == 0)
        guard_made(name, false);
    return result == 0 || (errno == EEXIST && guard_fakes_making(name)) ? 0 : -1;
}

static int hook_mkdirat(int folder, const char *path, mode_t mode)
{
    return after_making(guard_next()->mkdirat(folder, path, mode),
                        (struct guard_name){folder, path});
}
EXPORT(mkdirat, hook_mkdirat);

static int hook_mkdir(const char *path, mode_t mode)
{
    return hook_mkdirat(AT_FDCWD, path, mode);
}
EXPORT(mkdir, hook_mkdir);

static int hook_symlinkat(const char *target, int folder, const char *path)
{
    return after_making(guard_next()->symlinkat(target, folder, path),
                        (struct guard_name){folder, path});
}
EXPORT(symlinkat, hook_symlinkat);

static int hook_symlink(const char *target, const char *path)
{
    return hook_symlinkat(target, AT_FDCWD, path);
}
EXPORT(symlink, hook_symlink);

/* A second name does not make a file the job's own. */
static int hook_linkat(int from_folder, const char *from, int folder, const char *path, int flags)
{
    int result = guard_next()->linkat(from_folder, from, folder, path, flags);
    return result == 0 ? 0 : after_making(result, (struct guard_name){folder, path});
}
EXPORT(linkat, hook_linkat);

static int hook_link(const char *from, const char *path)
{
    return hook_linkat(AT_FDCWD, from, AT_FDCWD, path, 0);
}
EXPORT(link, hook_link);

/* These open their files inside the C library, where no hook sees it. */
static int hook_mkostemps(char *pattern, int suffix_length, int flags)
{
    int fd = guard_next()->mkostemps(pattern, suffix_length, flags);
    if (fd >= 0)
        guard_made(HERE(pattern), false);
    return fd;
}
EXPORT(mkostemps, hook_mkostemps);
EXPORT(mkostemps64, hook_mkostemps);

static int hook_mkostemp(char *pattern, int flags)
{
    return hook_mkostemps(pattern, 0, flags);
}
EXPORT(mkostemp, hook_mkostemp);
EXPORT(mkostemp64, hook_mkostemp);

static int hook_mkstemps(char *pattern, int suffix_length)
{
    return hook_mkostemps(pattern, suffix_length, 0);
}
EXPORT(mkstemps, hook_mkstemps);
EXPORT(mkstemps64, hook_mkstemps);

static int hook_mkstemp(char *pattern)
{
    return hook_mkostemps(pattern, 0, 0);
}
EXPORT(mkstemp, hook_mkstemp);
EXPORT(mkstemp64, hook_mkstemp);

static char *hook_mkdtemp(char *pattern)
{
    char *made = guard_next()->mkdtemp(pattern);
    if (made)
        guard_made(HERE(made), false);
    return made;
}
EXPORT(mkdtemp, hook_mkdtemp);

static int execute(const struct guard_program *it, char *const *environment)
{
    return (it->is_searched_for ? guard_next()->execvpe : guard_next()->execve)(it->path, it->argv,
                                                                                environment);
}

static int hook_execve(const char *path, char *const *argv, char *const *environment)
{
    return guard_start(&(struct guard_program){execute, path, false, .argv = argv}, environment);
}
EXPORT(execve, hook_execve);

static int hook_execvpe(const char *file, char *const *argv, char *const *environment)
{
    return guard_start(&(struct guard_program){execute, file, true, .argv = argv}, environment);
}
EXPORT(execvpe, hook_execvpe);

static int hook_execv(const char *path, char *const *argv)
{
    return hook_execve(path, argv, environ);
}
EXPORT(execv, hook_execv);

static int hook_execvp(const char *file, char *const *argv)
{
    return hook_execvpe(file, argv, environ);
}
EXPORT(execvp, hook_execvp);

static int spawn(const struct guard_program *it, char *const *environment)
{
    return (it->is_searched_for ? guard_next()->posix_spawnp : guard_next()->posix_spawn)(
        it->pid, it->path, it->actions, it->attributes, it->argv, environment);
}

static int hook_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                      const posix_spawnattr_t *attributes, char *const *argv,
                      char *const *environment)
{
    return guard_start(&(struct guard_program){spawn, path, false, argv, pid, actions, attributes},
                       environment);
}
EXPORT(posix_spawn, hook_spawn);

static int hook_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const *argv,
                       char *const *environment)
{
    return guard_start(&(struct guard_program){spawn, file, true, argv, pid, actions, attributes},
                       environment);
}
EXPORT(posix_spawnp, hook_spawnp);
