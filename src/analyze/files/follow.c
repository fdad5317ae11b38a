#include "analyze/files/follow.h"

#include "analyze/files/file_set.h"
#include "analyze/files/line_parser.h"
#include "analyze/files/log.h"
#include "analyze/files/records.h"
#include "analyze/files/sources.h"
#include "base/clock.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uthash.h>

#define BEGINS_AGAIN_WITHIN (2 * VP_SECOND)

struct vp_followed {
    char *path;
    char *opening; /* the first line, which differs in each segment; NULL if none has been read */
    off_t offset;
    bool is_there;     /* at this look, with a start record */
    int64_t missed_at; /* when it first was not; else 0. Its last figures stand in for a moment */
    bool is_over;      /* nothing more will be written */
    struct vp_model model;
    struct vp_records records;
    UT_hash_handle hh;
};

static void reset(struct vp_followed *log)
{
    vp_records_finish(&log->records);
    vp_model_free(&log->model);
    log->records = (struct vp_records){.model = &log->model, .path = log->path};
    free(log->opening);
    log->opening = NULL;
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
    struct vp_line_parser *parser = vp_line_parser_open();
    struct vp_line line;
    while (!log->is_over && vp_lines_next(&lines, &line) && line.ended) {
        char unused[256];
        struct vp_text complaint = vp_text_over(unused, sizeof unused);
        const json_t *record = vp_line_parse(parser, &line, NULL);
        bool is_first = !log->offset;
        log->offset = ftello(stream) - (off_t)(lines.end - lines.start);
        if (record)
            vp_records_take(&log->records, record, &complaint);
        if (is_first) {
            vp_records_settle(&log->records);
            log->is_over = !log->records.process || has_died_here(log->records.process);
        }
    }
    vp_line_parser_close(parser);
    vp_lines_close(&lines);
}

/* NULL unless it is a whole start record. The writer soon mends a file that someone has emptied. */
static char *read_opening(FILE *stream)
{
    json_t *start = vp_log_read_start(stream);
    char *opening = start ? json_dumps(start, JSON_COMPACT) : NULL;
    json_decref(start);
    return opening;
}

static void look_at(struct vp_follower *follower, const char *path)
{
    struct stat status;
    struct vp_followed *log;
    FILE *stream = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!stream)
        return;
    char *opening = read_opening(stream);
    HASH_FIND_STR(follower->logs, path, log);
    if (opening && !log) {
        log = vp_model_allocate(sizeof *log);
        log->path = vp_model_copy(path);
        HASH_ADD_KEYPTR(hh, follower->logs, log->path, strlen(path), log);
    }
    if (opening) {
        if (vp_text_compare(opening, log->opening) != 0) {
            reset(log);
            log->opening = vp_model_copy(opening);
        }
        log->is_there = true;
        if (fseeko(stream, log->offset, SEEK_SET) == 0)
            catch_up(log, stream);
    }
    free(opening);
    fclose(stream);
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
        if (!members.of[i].is_trace && members.of[i].is_live)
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
        if (process && process->run_id && process->time &&
            (!latest || strcmp(process->time, latest->time) >= 0))
            latest = process;
    }
    return latest ? latest->run_id : NULL;
}

/* A log that someone has renamed may still lie in the folder. */
static bool is_superseded(const struct vp_follower *follower, const struct vp_followed *log)
{
    const struct vp_process *process = log->records.process;
    for (const struct vp_followed *other = follower->logs; other; other = other->hh.next) {
        const struct vp_process *same = other->records.process;
        bool is_newer = other->records.segment > log->records.segment ||
                        (other->records.segment == log->records.segment &&
                         (other->offset > log->offset ||
                          (other->offset == log->offset && strcmp(other->path, log->path) < 0)));
        if (is_newer && same && same->pid == process->pid &&
            !vp_text_compare(same->time, process->time) &&
            !vp_text_compare(same->host, process->host))
            return true;
    }
    return false;
}

void vp_follower_look(struct vp_follower *follower)
{
    struct vp_followed *log, *next;
    int64_t now = vp_clock_now();
    look_at_all(follower);
    HASH_ITER (hh, follower->logs, log, next) {
        log->missed_at = log->is_there ? 0 : log->missed_at ? log->missed_at : now;
        log->is_there = false;
        if (log->missed_at && now - log->missed_at > BEGINS_AGAIN_WITHIN)
            drop(follower, log);
        else
            vp_records_settle(&log->records);
    }
    const char *run = chosen_run(follower);
    free(follower->running);
    follower->running =
        vp_model_allocate((HASH_COUNT(follower->logs) + 1) * sizeof(struct vp_process *));
    follower->count = 0;
    for (log = follower->logs; log; log = log->hh.next) {
        const struct vp_process *process = log->records.process;
        if (process && process->ended == VP_ENDED_RUNNING && !is_superseded(follower, log) &&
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
