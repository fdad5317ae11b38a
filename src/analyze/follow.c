#include "analyze/follow.h"

#include "analyze/family.h"
#include "analyze/lines.h"
#include "analyze/records.h"
#include "analyze/sources.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uthash.h>

struct vp_followed {
    char *path;
    ino_t inode;
    off_t offset;
    bool is_there, is_over; /* the second: nothing more will be written */
    struct vp_model model;
    struct vp_records records;
    UT_hash_handle hh;
};

static void reset(struct vp_followed *log)
{
    vp_records_finish(&log->records);
    vp_model_free(&log->model);
    log->records = (struct vp_records){.model = &log->model, .path = log->path};
    log->offset = 0;
    log->is_over = false;
}

static bool has_died_here(const struct vp_process *process)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    return process->ended == VP_ENDED_KILLED && process->host && strcmp(process->host, host) == 0;
}

/* A new segment opens with the totals so far, so the old ones are never needed. */
static void catch_up(struct vp_followed *log, FILE *stream)
{
    struct vp_lines lines = vp_lines_open(stream);
    struct vp_line line;
    while (!log->is_over && vp_lines_next(&lines, &line) && line.ended) {
        char unused[256];
        struct vp_text complaint = vp_text_over(unused, sizeof unused);
        json_t *record = json_loadb(line.text, line.length, JSON_ALLOW_NUL, NULL);
        bool is_first = !log->offset;
        log->offset = ftello(stream) - (off_t)(lines.end - lines.start);
        if (record)
            vp_records_take(&log->records, record, &complaint);
        json_decref(record);
        if (is_first) {
            vp_records_settle(&log->records);
            log->is_over = !log->records.process || has_died_here(log->records.process);
        }
    }
    vp_lines_close(&lines);
}

static void look_at(struct vp_follower *follower, const char *path)
{
    struct stat status;
    struct vp_followed *log;
    FILE *stream = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!stream)
        return;
    fstat(fileno(stream), &status);
    HASH_FIND_STR(follower->logs, path, log);
    if (!log) {
        log = vp_model_allocate(sizeof *log);
        log->path = vp_model_copy(path);
        HASH_ADD_KEYPTR(hh, follower->logs, log->path, strlen(path), log);
    }
    if (!log->records.model || log->inode != status.st_ino || status.st_size < log->offset)
        reset(log);
    log->inode = status.st_ino;
    log->is_there = true;
    if (fseeko(stream, log->offset, SEEK_SET) == 0)
        catch_up(log, stream);
    fclose(stream);
    vp_records_settle(&log->records);
}

/* A trace or an old segment stands for the log that is being written. */
static void look_at_file(struct vp_follower *follower)
{
    struct vp_member named;
    char *copy = vp_model_copy(follower->path);
    if (vp_member_name(copy, &named))
        memcpy(copy + named.stem_length, ".jsonl", sizeof ".jsonl");
    look_at(follower, copy);
    free(copy);
}

static void look_at_all(struct vp_follower *follower)
{
    struct vp_members members;
    if (!vp_members_list(follower->path, NULL, &members))
        look_at_file(follower);
    for (size_t i = 0; i < members.count; i++) {
        if (!members.of[i].is_trace && members.of[i].segment == UINT64_MAX)
            look_at(follower, members.of[i].path);
    }
    vp_members_free(&members);
}

static void drop(struct vp_follower *follower, struct vp_followed *log)
{
    HASH_DELETE(hh, follower->logs, log); /* NOLINT(clang-analyzer-unix.Malloc): inside uthash */
    reset(log);
    free(log->path);
    free(log);
}

static int in_order(const void *a, const void *b)
{
    return vp_process_compare(*(const struct vp_process *const *)a,
                              *(const struct vp_process *const *)b);
}

/* The id to show, or NULL for all. As in a report, the latest run may have ended. */
static const char *chosen_run(const struct vp_follower *follower)
{
    if (!follower->run || strcmp(follower->run, VP_LATEST_RUN) != 0)
        return follower->run;
    const struct vp_process *latest = NULL;
    for (const struct vp_followed *log = follower->logs; log; log = log->hh.next) {
        const struct vp_process *process = log->records.process;
        if (log->is_there && process && process->run_id && process->time &&
            (!latest || strcmp(process->time, latest->time) >= 0))
            latest = process;
    }
    return latest ? latest->run_id : NULL;
}

void vp_follower_look(struct vp_follower *follower)
{
    struct vp_followed *log, *next;
    look_at_all(follower);
    const char *run = chosen_run(follower);
    free(follower->running);
    follower->running =
        vp_model_allocate((HASH_COUNT(follower->logs) + 1) * sizeof(struct vp_process *));
    follower->count = 0;
    HASH_ITER (hh, follower->logs, log, next) {
        const struct vp_process *process = log->records.process;
        if (!log->is_there) {
            drop(follower, log);
            continue;
        }
        log->is_there = false;
        if (process && process->ended == VP_ENDED_RUNNING &&
            (!run || (process->run_id && strcmp(process->run_id, run) == 0)))
            follower->running[follower->count++] = process;
    }
    qsort(follower->running, follower->count, sizeof(struct vp_process *), in_order);
}

void vp_follower_free(struct vp_follower *follower)
{
    struct vp_followed *log, *next;
    HASH_ITER (hh, follower->logs, log, next)
        drop(follower, log);
    free(follower->running);
}
