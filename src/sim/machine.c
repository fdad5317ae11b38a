#include "sim/machine.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT (UINT64_C(0x767073696d) << 24 | sizeof(struct sim_cards))
#define SHARE_PREFIX "vpsim-memory-"

static void format_cards(struct sim_cards *cards)
{
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&cards->lock, &robust);
    for (int i = 0; i < SIM_MOST_PROCESSES; i++)
        pthread_mutex_init(&cards->processes[i].alive, &robust);
    pthread_mutexattr_destroy(&robust);
    cards->format = FORMAT;
}

bool sim_file_resize(int file, uint64_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    return ftruncate(file, (off_t)bytes) == 0;
}

static bool make_folders(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0700) && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}

/* NULL with errno set, or with errno 0 for a file that is not ours. */
static struct sim_cards *map_cards(int file)
{
    struct sim_cards *cards;
    struct stat status;
    if (fstat(file, &status) || (!status.st_size && !sim_file_resize(file, sizeof *cards)))
        return NULL;
    errno = 0;
    if (status.st_size && status.st_size != sizeof *cards)
        return NULL;
    cards = mmap(NULL, sizeof *cards, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (cards == MAP_FAILED)
        return NULL;
    if (!cards->format)
        format_cards(cards);
    if (cards->format == FORMAT)
        return cards;
    munmap(cards, sizeof *cards);
    return NULL;
}

static bool lock_file(int file, int how)
{
    while (flock(file, how))
        if (errno != EINTR)
            return false;
    return true;
}

bool sim_machine_open(const char *folder, struct sim_machine *out)
{
    if (!*folder) {
        static struct sim_cards private_cards;
        format_cards(&private_cards);
        *out = (struct sim_machine){.cards = &private_cards};
        return true;
    }
    *out = (struct sim_machine){.folder = folder};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/cards", folder);
    int file = -1;
    if (make_folders(folder))
        file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (file >= 0 && lock_file(file, LOCK_EX))
        out->cards = map_cards(file);
    if (!out->cards)
        sim_say("cannot use VPSIM_MACHINE=\"%s\": %s", folder,
                errno ? strerror(errno) : "its file \"cards\" is not from this simulator");
    if (file >= 0) {
        flock(file, LOCK_UN); /* the mapping would keep the lock */
        close(file);
    }
    return out->cards != NULL;
}

static bool try_lock(pthread_mutex_t *mutex)
{
    int error = pthread_mutex_trylock(mutex);
    return !error || (error == EOWNERDEAD && !pthread_mutex_consistent(mutex));
}

void sim_machine_lock(struct sim_machine *machine)
{
    struct sim_cards *cards = machine->cards;
    if (pthread_mutex_lock(&cards->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&cards->lock);
    for (int i = 0; i < cards->slots_used; i++) {
        struct sim_process *process = &cards->processes[i];
        if (!process->pid || !try_lock(&process->alive))
            continue;
        memset(process->contexts, 0, sizeof process->contexts);
        memset(process->used_bytes, 0, sizeof process->used_bytes);
        process->pid = 0;
        pthread_mutex_unlock(&process->alive);
    }
}

void sim_machine_unlock(struct sim_machine *machine)
{
    pthread_mutex_unlock(&machine->cards->lock);
}

struct sim_process *sim_machine_join(struct sim_machine *machine)
{
    struct sim_cards *cards = machine->cards;
    struct sim_process *ours = NULL;
    sim_machine_lock(machine);
    sim_machine_sweep(machine);
    for (int i = 0; i < SIM_MOST_PROCESSES && !ours; i++) {
        if (cards->processes[i].pid || !try_lock(&cards->processes[i].alive))
            continue;
        if (cards->slots_used <= i)
            cards->slots_used = i + 1;
        ours = &cards->processes[i];
        ours->pid = getpid();
    }
    sim_machine_unlock(machine);
    if (!ours)
        sim_say("%d processes use VPSIM_MACHINE already", SIM_MOST_PROCESSES);
    return ours;
}

uint64_t sim_machine_used(const struct sim_machine *machine, int card)
{
    const struct sim_cards *cards = machine->cards;
    uint64_t bytes = cards->shared_bytes[card];
    for (int i = 0; i < cards->slots_used; i++)
        bytes += cards->processes[i].used_bytes[card];
    return bytes;
}

int sim_machine_open_share(const struct sim_machine *machine, struct sim_share_name name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" SHARE_PREFIX "%" PRId64 "-%" PRIu64 "-%" PRIu64,
             machine->folder, name.card, name.bytes, name.number);
    int file = open(path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (file < 0 || lock_file(file, LOCK_SH))
        return file;
    close(file);
    return -1;
}

static bool delete_if_unheld(int folder, const char *name)
{
    int file = openat(folder, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (file < 0)
        return false;
    bool unheld = lock_file(file, LOCK_EX | LOCK_NB) && unlinkat(folder, name, 0) == 0;
    close(file);
    return unheld;
}

void sim_machine_sweep(struct sim_machine *machine)
{
    struct sim_cards *cards = machine->cards;
    DIR *folder = machine->folder && cards->last_share ? opendir(machine->folder) : NULL;
    if (!folder)
        return;
    uint64_t held[SIM_MOST_CARDS] = {0};
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strncmp(entry->d_name, SHARE_PREFIX, strlen(SHARE_PREFIX)) ||
            delete_if_unheld(dirfd(folder), entry->d_name))
            continue;
        char *rest;
        uint64_t card = strtoull(entry->d_name + strlen(SHARE_PREFIX), &rest, 10);
        if (card < SIM_MOST_CARDS && *rest == '-')
            held[card] += strtoull(rest + 1, NULL, 10);
    }
    closedir(folder);
    memcpy(cards->shared_bytes, held, sizeof held);
}
