#include "analyze/model/model.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <uthash.h>
#include <utlist.h>

#define MOST_TEXT_BYTES 4096
#define HELD_BLOCK_WORDS 4096

struct vp_kept {
    UT_hash_handle hh;
    max_align_t bytes[];
};

struct vp_model_chunk {
    struct vp_model_chunk *next;
    size_t left; /* it fills from the end */
    void *words[];
};

const void *vp_model_keep(struct vp_model *model, const void *bytes, size_t length)
{
    struct vp_kept *kept;
    HASH_FIND(hh, model->kept, bytes, length, kept);
    if (!kept) {
        kept = vp_model_allocate(sizeof *kept + length);
        memcpy(kept->bytes, bytes, length);
        HASH_ADD_KEYPTR(hh, model->kept, kept->bytes, length, kept);
    }
    return kept->bytes;
}

const void *vp_model_hold(struct vp_model *model, const void *bytes, size_t length)
{
    size_t words = (length + sizeof(void *) - 1) / sizeof(void *);
    if (!model->held || words > model->held->left) {
        size_t room = vp_max(words, HELD_BLOCK_WORDS);
        struct vp_model_chunk *block = vp_model_allocate(sizeof *block + room * sizeof(void *));
        block->left = room;
        LL_PREPEND(model->held, block);
    }
    model->held->left -= words;
    return memcpy(&model->held->words[model->held->left], bytes, length);
}

const char *vp_model_text(struct vp_model *model, const char *format, ...)
{
    char text[MOST_TEXT_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return vp_model_keep(model, text, strlen(text) + 1);
}

struct vp_process *vp_model_add_process(struct vp_model *model, const char *log)
{
    struct vp_process *process = vp_model_allocate(sizeof *process);
    process->log = vp_model_copy(log);
    process->pid = process->rank = process->start_ticks = process->driver_version = VP_UNKNOWN;
    process->exit_status = VP_UNKNOWN;
    DL_APPEND(model->processes, process);
    return process;
}

struct vp_model_device *vp_process_device(struct vp_process *process, int ordinal)
{
    struct vp_model_device **place = &process->devices;
    while (*place && (*place)->ordinal < ordinal)
        place = &(*place)->next;
    if (*place && (*place)->ordinal == ordinal)
        return *place;

    struct vp_model_device *device = vp_model_allocate(sizeof *device);
    device->ordinal = ordinal;
    device->total_bytes = device->limit_bytes = device->peak_reserved_bytes = VP_UNKNOWN;
    device->peak_step = device->other_bytes = device->given_bytes = VP_UNKNOWN;
    device->peak_time_s = device->live_peak_time_s = device->trace_stop_s = NAN;
    vp_figures_clear(&device->figures);
    vp_figures_clear(&device->latest);
    device->next = *place;
    *place = device;
    return device;
}

void vp_process_add_mark(struct vp_process *process, double time_s, const char *name)
{
    if (process->mark_count++ < VP_MOST_MARKS) {
        struct vp_mark *fresh = vp_model_allocate(sizeof *fresh);
        DL_APPEND(process->marks, fresh);
    }
    struct vp_mark *last = process->marks->prev;
    free(last->name);
    last->name = vp_model_copy(name);
    last->time_s = time_s;
}

static void add_to(struct vp_problem **list, const char *path, int64_t line, const char *message)
{
    struct vp_problem *problem = vp_model_allocate(sizeof *problem);
    problem->path = vp_model_copy(path);
    problem->message = vp_model_copy(message);
    problem->line = line;
    DL_APPEND(*list, problem);
}

void vp_model_add_problem(struct vp_model *model, const char *path, int64_t line,
                          const char *format, ...)
{
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    add_to(&model->problems, path, line, message);
}

void vp_model_add_doubt(struct vp_model *model, const char *path, int64_t line, const char *message)
{
    add_to(&model->doubts, path, line, message);
}

int vp_process_compare(const struct vp_process *a, const struct vp_process *b)
{
    int order = vp_text_compare(a->run_id, b->run_id);
    if (!order)
        order = (a->rank > b->rank) - (a->rank < b->rank);
    return order ? order : vp_text_compare(a->time, b->time);
}

void vp_model_sort(struct vp_model *model)
{
    DL_SORT(model->processes, vp_process_compare);
}

double vp_process_start_s(const struct vp_process *process)
{
    struct tm start = {0};
    const char *rest = process->time ? strptime(process->time, "%Y-%m-%dT%H:%M:%S", &start) : NULL;
    if (!rest)
        return NAN;
    double fraction = 0, weight = 1;
    for (rest += *rest == '.'; *rest >= '0' && *rest <= '9'; rest++)
        fraction += (*rest - '0') * (weight /= 10);
    return (double)timegm(&start) + fraction;
}

bool vp_process_is_simulated(const struct vp_process *process)
{
    for (const struct vp_model_device *device = process->devices; device; device = device->next) {
        if (device->simulated)
            return true;
    }
    return false;
}

const char *vp_ending_name(enum vp_process_ending ending)
{
    static const char *const names[] = {"exit", "killed", "running"};
    return names[ending];
}

const char *vp_diagnosis_name(enum vp_diagnosis diagnosis)
{
    static const char *const names[] = {
        NULL, "leak", "code", "other_process", "fragmentation", "limit", "too_large", "unknown"};
    return names[diagnosis];
}

static void free_process(struct vp_process *process)
{
    for (struct vp_model_device *device = process->devices, *next; device; device = next) {
        next = device->next;
        for (int i = 0; i < device->listed_ooms; i++) {
            vp_holders_free(&device->ooms[i].holders);
            vp_tensor_moment_free(&device->ooms[i].tensors);
        }
        vp_tensor_moment_free(&device->tensors_at_peak);
        vp_tensor_moment_free(&device->tensors_at_end);
        free(device->tensor_timeline);
        free(device->first_steps);
        vp_holders_free(&device->at_peak);
        vp_holders_free(&device->at_end);
        free(device->traced_levels);
        free(device->notes);
        free(device->name);
        free(device->uuid);
        free(device->compute_capability);
        free(device);
    }
    for (struct vp_mark *mark = process->marks, *next; mark; mark = next) {
        next = mark->next;
        free(mark->name);
        free(mark);
    }
    free(process->log);
    free(process->trace);
    free(process->run_id);
    free(process->host);
    free(process->program);
    free(process->version);
    free(process->time);
    json_decref(process->command);
    json_decref(process->settings);
    free(process);
}

static void free_problems(struct vp_problem *problem)
{
    for (struct vp_problem *next; problem; problem = next) {
        next = problem->next;
        free(problem->path);
        free(problem->message);
        free(problem);
    }
}

void vp_model_free(struct vp_model *model)
{
    for (struct vp_process *process = model->processes, *next; process; process = next) {
        next = process->next;
        free_process(process);
    }
    free_problems(model->problems);
    free_problems(model->doubts);
    for (struct vp_finding *finding = model->findings, *next; finding; finding = next) {
        next = finding->next;
        free(finding->message);
        free(finding);
    }
    struct vp_kept *kept = model->kept;
    HASH_CLEAR(hh, model->kept);
    for (struct vp_kept *next; kept; kept = next) {
        next = kept->hh.next;
        free(kept);
    }
    for (struct vp_model_chunk *block = model->held, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *model = (struct vp_model){0};
}
