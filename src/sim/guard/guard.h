/* The guard is preloaded into the job of `vrampool fit`, whose results are garbage. It keeps the
 * files that were there before the job as they are, whichever program or library touches them.
 *
 * A write to such a file goes to a private copy, which later reads then get. Deleting it only
 * seems to work. Writing what is named like a checkpoint ends the job. The job's own files, those
 * that it made itself, are not guarded.
 *
 * All processes of the job share what is known through files in the guard's folder, named
 * MARK-DEVICE-INODE. So there is no state in memory, no lock, and nothing to do at a fork. */
#ifndef VP_SIM_GUARD_GUARD_H
#define VP_SIM_GUARD_GUARD_H

#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* The C library's functions, or those of the next interposer. */
struct guard_next {
    int (*openat)(int, const char *, int, ...);
    FILE *(*fopen)(const char *, const char *);
    FILE *(*freopen)(const char *, const char *, FILE *);
    int (*unlinkat)(int, const char *, int);
    int (*renameat)(int, const char *, int, const char *);
    int (*renameat2)(int, const char *, int, const char *, unsigned);
    int (*mkdirat)(int, const char *, mode_t);
    int (*symlinkat)(const char *, int, const char *);
    int (*linkat)(int, const char *, int, const char *, int);
    int (*mkostemps)(char *, int, int);
    char *(*mkdtemp)(char *);
    __typeof__(execve) *execve, *execvpe;
    __typeof__(posix_spawn) *posix_spawn, *posix_spawnp;
};
const struct guard_next *guard_next(void);

/* A name as the *at() calls take it. */
struct guard_name {
    int folder;
    const char *path;
};

/* What to open in place of what the program asked for. */
struct guard_opening {
    struct guard_name name;
    int flags;
    bool makes_own; /* call guard_made if it opens */
    char copy[PATH_MAX];
};

/* These keep errno. Any of them may end the job, and then does not return. */
void guard_open(struct guard_name name, int flags, struct guard_opening *out);
void guard_made(struct guard_name name, bool follows_link);

/* Each returns true if the call must not be made, and is to seem to have worked. */
bool guard_fakes_removal(struct guard_name name, bool as_folder);
bool guard_fakes_rename(struct guard_name from, struct guard_name to, unsigned flags);
bool guard_fakes_making(struct guard_name name);

/* Ends the job, which has tried to run the launcher of that name. */
_Noreturn void guard_refuse_launcher(const char *name);

/* A program that is about to be started. The last three fields are posix_spawn()'s. */
struct guard_program {
    int (*start)(const struct guard_program *, char *const *environment);
    const char *path;
    bool is_searched_for; /* in PATH */
    char *const *argv;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* programs.c. The first is called once, as a process of the job starts. The second returns what
 * `start` does, and gives it an environment in which the program is still part of the job. */
void guard_watch_programs(void);
int guard_start(const struct guard_program *program, char *const *environment);

/* names.c judges an absolute path. */
bool guard_is_checkpoint(const char *path);
bool guard_holds_results(const char *path); /* that a later run may take for its own */
bool guard_is_download(const char *path);   /* or may be one */
bool guard_is_exempt(const char *path);

#endif
