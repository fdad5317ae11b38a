#include "base/fit_protocol.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sim/guard/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define LARGEST_COPY ((off_t)(256 * VP_MIB))
#define SECONDS_TO_BE_KILLED 30

#define OWN "own"   /* the job made the file */
#define COPY "copy" /* the mark itself holds what the job believes the file to hold */
#define GONE "gone" /* the job believes that it has deleted the file */

#define KEEP_ERRNO __attribute__((cleanup(restore_errno))) int kept_errno = errno

static void restore_errno(const int *kept)
{
    errno = *kept;
}

/* Copies, since a program may change its environment. */
static char job_folder[PATH_MAX / 2], notes[PATH_MAX];

__attribute__((constructor)) static void read_environment(void)
{
    const char *folder = getenv(VPSIM_FIT_FOLDER), *file = getenv(VPSIM_FIT_NOTES);
    snprintf(job_folder, sizeof job_folder, "%s", folder && file ? folder : "");
    snprintf(notes, sizeof notes, "%s", file ? file : "");
    guard_next();
    if (*job_folder)
        guard_watch_programs();
}

struct path {
    char text[PATH_MAX];
};

static int open_plainly(const char *path, int flags)
{
    return guard_next()->openat(AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

static void find_absolute(struct guard_name name, struct path *out)
{
    char link[32] = "/proc/self/cwd";
    if (name.folder != AT_FDCWD)
        snprintf(link, sizeof link, "/proc/self/fd/%d", name.folder);
    bool is_absolute = name.path[0] == '/';
    ssize_t length = is_absolute ? 0 : readlink(link, out->text, sizeof out->text - 1);
    size_t used = length > 0 ? (size_t)length : 0;
    snprintf(out->text + used, sizeof out->text - used, "%s%s", is_absolute ? "" : "/", name.path);
}

static bool is_unguarded(const struct path *path)
{
    size_t length = strlen(job_folder);
    return (strncmp(path->text, job_folder, length) == 0 && path->text[length] == '/') ||
           guard_is_exempt(path->text);
}

static void find_mark(const char *mark, const struct stat *file, char out[static PATH_MAX])
{
    snprintf(out, PATH_MAX, "%s/" VPSIM_FIT_GUARD "/%s-%" PRIxMAX "-%" PRIxMAX, job_folder, mark,
             (uintmax_t)file->st_dev, (uintmax_t)file->st_ino);
}

static bool has_mark(const char *mark, const struct stat *file)
{
    char path[PATH_MAX];
    find_mark(mark, file, path);
    return access(path, F_OK) == 0;
}

static void set_mark(const char *mark, const struct stat *file)
{
    char path[PATH_MAX];
    find_mark(mark, file, path);
    int fd = open_plainly(path, O_WRONLY | O_CREAT);
    if (fd >= 0)
        close(fd);
}

/* Returns whether it was set. */
static bool clear_mark(const char *mark, const struct stat *file)
{
    char path[PATH_MAX];
    find_mark(mark, file, path);
    return guard_next()->unlinkat(AT_FDCWD, path, 0) == 0;
}

static void append_note(const char *line, size_t length)
{
    int fd = open_plainly(notes, O_WRONLY | O_APPEND | O_CREAT);
    if (fd < 0)
        return;
    while (write(fd, line, length) < 0 && errno == EINTR)
        continue;
    close(fd);
}

/* `inode` is 0 where it does not matter. */
static void note_file(const char *type, const struct path *path, ino_t inode)
{
    char line[PATH_MAX];
    struct vp_text text = vp_text_over(line, sizeof line);
    vp_text_add(&text, "{\"type\":\"%s\",\"pid\":%d,\"inode\":\"%ju\",\"file\":", type, getpid(),
                (uintmax_t)inode);
    vp_text_json_string(&text, path->text, sizeof line / 8);
    vp_text_add(&text, "}\n");
    append_note(line, text.length);
}

static void note(const char *type, const struct path *path)
{
    note_file(type, path, 0);
}

/* No handler of the program's may run on this thread while the job ends. */
static void block_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
}

static _Noreturn void ask_to_be_killed(void)
{
    char pipe[PATH_MAX];
    snprintf(pipe, sizeof pipe, "%s/" VPSIM_FIT_PIPE, job_folder);
    int fd = open_plainly(pipe, O_WRONLY | O_NONBLOCK);
    if (fd >= 0 && write(fd, "", 1) == 1)
        sleep(SECONDS_TO_BE_KILLED);
    kill(getpid(), SIGKILL);
    _exit(1);
}

static _Noreturn void end_job(const char *type, const struct path *path)
{
    block_signals();
    note(type, path);
    ask_to_be_killed();
}

void guard_refuse_launcher(const char *name)
{
    block_signals();
    char line[512];
    struct vp_text text = vp_text_over(line, sizeof line);
    vp_text_add(&text,
                "{\"type\":\"refusal\",\"message\":\"It was ended when it tried to run %s, which "
                "could start the real job outside the simulator. Give fit the command that trains, "
                "such as python or torchrun, and the number of GPUs with --ranks.\"}\n",
                name);
    append_note(line, text.length);
    ask_to_be_killed();
}

/* A new file can hold garbage only once the job has used a GPU. */
static bool has_used_gpu(void)
{
    char logs[PATH_MAX];
    snprintf(logs, sizeof logs, "%s/" VPSIM_FIT_LOGS, job_folder);
    return access(logs, F_OK) == 0;
}

static bool is_new_checkpoint(const struct path *path)
{
    return guard_is_checkpoint(path->text) && !guard_is_download(path->text) && has_used_gpu();
}

/* Sockets, pipes and devices hold no data. */
static bool is_guarded(const struct stat *file, const struct path *path)
{
    return (S_ISREG(file->st_mode) || S_ISDIR(file->st_mode) || S_ISLNK(file->st_mode)) &&
           !is_unguarded(path) && !has_mark(OWN, file);
}

/* Gives `file` a private copy with the contents of `source`, or an empty one if that is NULL. */
static void make_copy(const struct stat *file, const struct path *path,
                      const struct guard_name *source)
{
    char copy[PATH_MAX];
    find_mark(COPY, file, copy);
    int to = open_plainly(copy, O_WRONLY | O_CREAT | O_TRUNC);
    int from =
        source ? guard_next()->openat(source->folder, source->path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t sent = 0;
    while (source && (sent = sendfile(to, from, NULL, LARGEST_COPY)) > 0)
        continue;
    if (to < 0 || sent < 0)
        end_job("change", path);
    close(to);
    if (from >= 0)
        close(from);
    note("kept", path);
}

static void use_copy(const struct stat *file, struct guard_opening *out)
{
    find_mark(COPY, file, out->copy);
    out->name = (struct guard_name){AT_FDCWD, out->copy};
    out->flags &= ~O_EXCL;
}

static void discard(struct guard_opening *out)
{
    out->name = (struct guard_name){AT_FDCWD, "/dev/null"};
    out->flags &= ~O_EXCL;
}

static void open_new(const struct path *path, struct guard_opening *out)
{
    if (is_new_checkpoint(path))
        end_job("save", path);
    /* TensorBoard has no switch, and would chart these among the real runs in the folder. */
    if (strstr(strrchr(path->text, '/'), ".tfevents.")) {
        discard(out);
    } else {
        out->makes_own = true;
    }
}

static void open_guarded(const struct stat *file, const struct path *path,
                         struct guard_opening *out)
{
    bool was_gone = out->flags & O_CREAT && clear_mark(GONE, file);
    if (out->flags & O_EXCL && !was_gone)
        return;
    if (guard_is_checkpoint(path->text) && (file->st_size || is_new_checkpoint(path)))
        end_job("save", path);
    bool starts_empty = was_gone || out->flags & O_TRUNC;
    if (has_mark(COPY, file) && !was_gone) {
        use_copy(file, out);
    } else if (!file->st_size && !was_gone) {
        out->makes_own = true; /* there is nothing to lose */
    } else if (starts_empty || file->st_size <= LARGEST_COPY) {
        make_copy(file, path, starts_empty ? NULL : &out->name);
        use_copy(file, out);
    } else if ((out->flags & (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND)) {
        note("kept", path); /* a long log */
        discard(out);
    } else {
        end_job("change", path);
    }
}

static bool find(struct guard_name name, bool follows_link, struct stat *file)
{
    return fstatat(name.folder, name.path, file, follows_link ? 0 : AT_SYMLINK_NOFOLLOW) == 0;
}

static void open_to_write(const struct stat *file, struct guard_opening *out)
{
    struct path path;
    find_absolute(out->name, &path);
    if (is_unguarded(&path))
        return;
    if (!file)
        open_new(&path, out);
    else if (!has_mark(OWN, file))
        open_guarded(file, &path, out);
    else if (is_new_checkpoint(&path))
        end_job("save", &path);
}

void guard_open(struct guard_name name, int flags, struct guard_opening *out)
{
    KEEP_ERRNO;
    out->name = name;
    out->flags = flags;
    out->makes_own = false;
    if (!*job_folder || !name.path || flags & (O_DIRECTORY | O_PATH))
        return;
    struct stat file;
    if (!find(name, !(flags & O_NOFOLLOW), &file)) {
        if (errno == ENOENT && flags & O_CREAT)
            open_to_write(NULL, out);
    } else if (!S_ISREG(file.st_mode)) {
        return;
    } else if ((flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC) {
        open_to_write(&file, out);
    } else if (!(flags & O_EXCL) && has_mark(COPY, &file)) {
        use_copy(&file, out);
    }
}

void guard_made(struct guard_name name, bool follows_link)
{
    KEEP_ERRNO;
    struct stat file;
    struct path path;
    if (!*job_folder || !find(name, follows_link, &file))
        return;
    find_absolute(name, &path);
    if (is_unguarded(&path))
        return;
    set_mark(OWN, &file);
    if (S_ISDIR(file.st_mode))
        note_file("folder", &path, file.st_ino);
    if (!S_ISREG(file.st_mode))
        return;
    if (guard_holds_results(path.text) && has_used_gpu())
        note_file("garbage", &path, file.st_ino);
    else if (!guard_is_download(path.text))
        note("wrote", &path);
}

static void fake_removal(const struct stat *file, const struct path *path)
{
    set_mark(GONE, file);
    note("kept", path);
}

bool guard_fakes_removal(struct guard_name name, bool as_folder)
{
    KEEP_ERRNO;
    struct stat file;
    struct path path;
    if (!*job_folder || !name.path || !find(name, false, &file) ||
        S_ISDIR(file.st_mode) != as_folder)
        return false;
    find_absolute(name, &path);
    if (is_guarded(&file, &path)) {
        fake_removal(&file, &path);
        return true;
    }
    /* Another file may get its inode. */
    if (!as_folder && file.st_nlink == 1)
        clear_mark(OWN, &file);
    return false;
}

bool guard_fakes_making(struct guard_name name)
{
    KEEP_ERRNO;
    struct stat file;
    return *job_folder && name.path && find(name, false, &file) && clear_mark(GONE, &file);
}

/* The usual way to replace a file is to write another and rename that. */
static void fake_replacement(struct guard_name from, const struct stat *source,
                             const struct stat *target, const struct path *to_path)
{
    if (S_ISREG(source->st_mode) && S_ISREG(target->st_mode))
        make_copy(target, to_path, &from);
    else
        note("kept", to_path);
    clear_mark(GONE, target);
    if (!S_ISDIR(source->st_mode) && !guard_fakes_removal(from, false))
        guard_next()->unlinkat(from.folder, from.path, 0);
}

bool guard_fakes_rename(struct guard_name from, struct guard_name to, unsigned flags)
{
    KEEP_ERRNO;
    struct stat source, target;
    struct path from_path, to_path;
    if (!*job_folder || !from.path || !to.path || !find(from, false, &source))
        return false;
    find_absolute(from, &from_path);
    find_absolute(to, &to_path);
    bool moves_guarded = is_guarded(&source, &from_path);
    bool replaces = find(to, false, &target);
    bool replaces_guarded = replaces && is_guarded(&target, &to_path);
    if (replaces && flags & RENAME_NOREPLACE)
        return false;
    if (moves_guarded && !replaces_guarded) {
        fake_removal(&source, &from_path);
        return true;
    }
    if (S_ISREG(source.st_mode) && !is_unguarded(&to_path) &&
        (replaces_guarded ? guard_is_checkpoint(to_path.text)
                          : is_new_checkpoint(&to_path) && !guard_is_download(from_path.text)))
        end_job("save", &to_path);
    if (replaces_guarded)
        fake_replacement(from, &source, &target, &to_path);
    else if (replaces && !flags && S_ISREG(target.st_mode) && target.st_ino != source.st_ino)
        clear_mark(OWN, &target);
    return replaces_guarded;
}
