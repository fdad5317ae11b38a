#include "analyze/files/sources.h"

#include "analyze/files/file_set.h"
#include "analyze/files/identify.h"
#include "analyze/files/log.h"
#include "analyze/files/trace_file.h"
#include "analyze/findings/findings.h"
#include "analyze/formats/formats.h"
#include "analyze/formats/gzip.h"
#include "analyze/model/labels.h"
#include "analyze/model/listener.h"
#include "analyze/ooms/explain.h"
#include "analyze/workload/summary.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

#define MOST_OPENED_EARLY 16
#define LOG_MAY_LAG_S 5 /* beyond two intervals */

struct entry {
    const struct vp_member *members;
    size_t count;
    time_t modified;
    const char *run_id, *time; /* NULL without a start record */
};

static bool is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return other && strcmp(basename(path), basename(other)) == 0 && stat(path, &a) == 0 &&
           stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool already_read(const struct vp_model *model, const char *path)
{
    for (const struct vp_process *process = model->processes; process; process = process->next) {
        if (is_same_file(path, process->log) || is_same_file(path, process->trace))
            return true;
    }
    return false;
}

struct file_set_reader {
    struct vp_records records;
    struct vp_trace_file *trace;
    bool found_workloads, has_later_log;
    FILE *opened[MOST_OPENED_EARLY];      /* the last members, from the end; or NULL */
    enum vp_process_ending logged_ending; /* by the log alone */
    double logged_s;
};

/* One byte, so that a pipe can be read: no log begins as a trace does. */
static int peek(FILE *stream)
{
    int first = ungetc(getc(stream), stream);
    clearerr(stream);
    return first;
}

static struct vp_trace_file *trace_of(struct file_set_reader *reader)
{
    struct vp_process *logged = reader->records.process;
    if (reader->trace)
        return reader->trace;
    reader->trace = vp_trace_file_begin(reader->records.model);
    if (logged && !logged->time && logged->pid == VP_UNKNOWN)
        vp_trace_file_name(reader->trace, logged);
    return reader->trace;
}

/* After the log, so that the trace is never behind it. A running process goes on rotating, so the
 * segments are opened at the moment at which its journals are copied. */
static void begin_traces(struct file_set_reader *reader, const struct vp_member *first,
                         const struct vp_member *last)
{
    const struct vp_process *logged = reader->records.process;
    if (logged) {
        vp_records_settle(&reader->records);
        reader->logged_ending = logged->ended;
        reader->logged_s = logged->duration_s;
    }
    const struct vp_member *keyed = first;
    while (keyed < last && !keyed->key)
        keyed++;
    if (!keyed->key)
        return;
    vp_trace_file_find_journals(trace_of(reader), last->path, keyed->key);
    for (ptrdiff_t back = 0; back < MOST_OPENED_EARLY && back <= last - first; back++)
        reader->opened[back] = fopen(last[-back].path, "re");
}

static FILE *open_member(struct file_set_reader *reader, const struct vp_member *member,
                         const struct vp_member *last)
{
    if (last - member < MOST_OPENED_EARLY && reader->opened[last - member])
        return reader->opened[last - member];
    return fopen(member->path, "re");
}

static bool has_problem(const struct vp_model *model, const char *path)
{
    const struct vp_problem *problem = model->problems;
    while (problem && vp_text_compare(problem->path, path) != 0)
        problem = problem->next;
    return problem;
}

/* A log that could not be written may have had no room to say so. */
static void compare_ends(const struct file_set_reader *reader)
{
    struct vp_process *process = reader->records.process;
    if (!process || !reader->trace || has_problem(reader->records.model, process->log))
        return;
    if (reader->logged_ending == VP_ENDED_RUNNING && process->ended == VP_ENDED_KILLED)
        process->ended = VP_ENDED_RUNNING; /* when it was read; it may since have exited */
    double interval_s = fmax(vp_real_read(json_object_get(process->settings, "interval")), 0);
    if (reader->logged_ending == VP_ENDED_KILLED &&
        (process->ended == VP_ENDED_EXIT ||
         process->duration_s > reader->logged_s + 2 * interval_s + LOG_MAY_LAG_S))
        vp_model_add_problem(reader->records.model, process->log, VP_UNKNOWN,
                             "the log stops at %s, before the process did. Its disk may have been "
                             "full. Later figures of memory are from the trace",
                             vp_label_seconds(reader->logged_s).text);
}

static void read_ours(struct file_set_reader *reader, FILE *stream, bool is_named_trace)
{
    int first = peek(stream);
    if (first == VP_TRACE_MAGIC[0] || (is_named_trace && first != '{'))
        vp_trace_file_read(trace_of(reader), stream, reader->records.path);
    else if (reader->has_later_log)
        vp_log_read_older(stream, &reader->records);
    else
        vp_log_read(stream, &reader->records);
}

static bool take_workloads(struct vp_workload *list, struct vp_model *model)
{
    if (!list)
        return false;
    if (VP_LISTENS(model, workloads)) {
        VP_TELL(model, workloads, list);
        return true;
    }
    vp_workloads_summarize(list, model);
    vp_workloads_free(list);
    return true;
}

/* What no other format claims may be a file of ours whose start is damaged. */
static void read_any(struct file_set_reader *reader, FILE *stream, bool is_named_trace)
{
    struct vp_model *model = reader->records.model;
    struct vp_content content = {.path = vp_model_text(model, "%s", reader->records.path)};
    uint8_t *bytes = vp_content_load(stream, content.path, model, &content.length);
    if (!bytes)
        return;
    content.bytes = bytes;
    const struct vp_format *format = vp_format_of(content);
    FILE *again = format ? NULL : fmemopen(bytes, content.length, "r");
    if (format)
        reader->found_workloads = take_workloads(format->read(content, model), model);
    if (again) {
        read_ours(reader, again, is_named_trace);
        fclose(again);
    }
    free(bytes);
}

/* A table's title may begin as a trace does, and a profiler's JSON as a log does. glibc takes back
 * so many bytes. */
static bool may_be_anothers(FILE *stream)
{
    char head[sizeof VP_TRACE_MAGIC - 1];
    size_t length = fread(head, 1, sizeof head, stream);
    clearerr(stream);
    for (size_t at = length; at > 0; at--)
        ungetc((unsigned char)head[at - 1], stream);
    return length && memcmp(head, "{\"type\":", length) != 0 &&
           memcmp(head, VP_TRACE_MAGIC, length) != 0;
}

static bool read_file_set(const struct vp_member *members, size_t count, struct vp_model *model)
{
    if (already_read(model, members[count - 1].path))
        return true;
    struct vp_process *last_before = model->processes ? model->processes->prev : NULL;
    struct file_set_reader reader = {.records.model = model};
    for (const struct vp_member *member = members; member < members + count; member++) {
        if (member->is_trace && (member == members || !member[-1].is_trace))
            begin_traces(&reader, member, &members[count - 1]);
        reader.has_later_log = member + 1 < members + count && !member[1].is_trace;
        bool is_input = strcmp(member->path, "-") == 0;
        FILE *stream = is_input ? stdin : open_member(&reader, member, &members[count - 1]);
        reader.records.path = is_input ? "standard input" : member->path;
        stream = vp_gzip_unwrap(stream, reader.records.path, model);
        if (!stream)
            vp_model_add_problem(model, member->path, VP_UNKNOWN, "cannot open: %s",
                                 strerror(errno));
        else if (count == 1 && may_be_anothers(stream))
            read_any(&reader, stream, member->is_trace);
        else
            read_ours(&reader, stream, member->is_trace);
        if (stream && stream != stdin)
            fclose(stream);
    }
    vp_records_finish(&reader.records);
    bool found = reader.found_workloads || (reader.trace && vp_trace_file_end(reader.trace)) ||
                 reader.records.process;
    compare_ends(&reader);
    for (struct vp_process *process = last_before ? last_before->next : model->processes; process;
         process = process->next) {
        if (!reader.found_workloads)
            vp_findings_in_log(model, process);
        vp_ooms_explain(model, process);
    }
    return found;
}

static struct entry describe(const struct vp_member *members, size_t count)
{
    struct entry entry = {members, count, members[count - 1].modified, NULL, NULL};
    for (size_t i = 0; i < count && !entry.run_id; i++) {
        entry.run_id = members[i].run_id;
        entry.time = members[i].time;
    }
    return entry;
}

static const struct entry *latest_of(const struct entry *entries, int count)
{
    const struct entry *latest = NULL;
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        if (entry->run_id && entry->time && (!latest || strcmp(entry->time, latest->time) >= 0))
            latest = entry;
    }
    return latest;
}

static bool is_chosen(const struct entry *entry, const char *run, const struct entry *latest)
{
    if (!run)
        return true;
    if (strcmp(run, VP_LATEST_RUN) != 0)
        return entry->run_id && strcmp(entry->run_id, run) == 0;
    if (!latest)
        return true;
    /* A file that names no run may be the latest run's, damaged: if it is recent, say so. */
    return entry->run_id ? strcmp(entry->run_id, latest->run_id) == 0
                         : entry->modified >= latest->modified;
}

static enum vp_found read_entries(const char *folder, const struct entry *entries, int count,
                                  const char *run, struct vp_model *model)
{
    const struct entry *latest = latest_of(entries, count);
    bool chose = false, found = false;
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        if (is_chosen(entry, run, latest)) {
            chose = true;
            found |= read_file_set(entry->members, entry->count, model);
        }
    }
    if (!chose)
        vp_model_add_problem(model, folder, VP_UNKNOWN, "no log belongs to run \"%s\"%s%s", run,
                             latest ? ". The latest run is " : "", latest ? latest->run_id : "");
    return found ? VP_FOUND_LOGS : VP_FOUND_NOTHING;
}

static enum vp_found read_folder(const char *folder, const char *run, struct vp_model *model)
{
    struct vp_members members;
    if (!vp_members_list(folder, NULL, &members)) {
        vp_model_add_problem(model, folder, VP_UNKNOWN, "cannot list: %s", strerror(errno));
        return VP_FOUND_NOTHING;
    }
    vp_members_identify(&members);
    struct entry *entries = vp_model_allocate((members.count + 1) * sizeof *entries);
    int count = 0;
    for (size_t i = 0; i < members.count; i += entries[count++].count)
        entries[count] = describe(&members.of[i], vp_file_set_size(&members, i));

    enum vp_found found =
        count ? read_entries(folder, entries, count, run, model) : VP_FOUND_NO_FILES;
    free(entries);
    vp_members_free(&members);
    return found;
}

static bool read_file(const char *path, bool is_plain, struct vp_model *model)
{
    struct vp_member named;
    struct vp_members file_set = {0};
    char *copy = vp_model_copy(path), *folder = vp_model_copy(path);
    *basename(folder) = '\0';
    if (vp_member_name(copy, &named) && is_plain && vp_members_list(folder, &named, &file_set))
        vp_members_identify(&file_set);
    bool found = file_set.count ? read_file_set(file_set.of, file_set.count, model)
                                : read_file_set(&named, 1, model);
    vp_members_free(&file_set);
    free(folder);
    free(copy);
    return found;
}

enum vp_found vp_sources_read(const char *path, const char *run, struct vp_model *model)
{
    struct stat status;
    bool exists = strcmp(path, "-") != 0 && stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode))
        return read_folder(path, run, model);
    return read_file(path, exists && S_ISREG(status.st_mode), model) ? VP_FOUND_LOGS
                                                                     : VP_FOUND_NOTHING;
}
