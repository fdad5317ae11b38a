#include "runtime/service/oom.h"

#include "base/caches.h"
#include "runtime/core/call_site.h"
#include "runtime/core/guard.h"
#include "runtime/service/log.h"
#include "runtime/sync/capture.h"
#include "runtime/track/loaded_code.h"
#include "runtime/track/untracked.h"

#include <errno.h>

/* A program may probe for the largest size in a loop. */
#define MOST_RECORDS_A_WINDOW 16
#define FREELY_ASKED 64
#define ASK_AGAIN_AFTER (10 * VP_MS)

#define FRAMES_TO_THE_CATCHER 64
#define OPERATIONS_OF_A_SHUTDOWN 1000 /* such as the copies that save a checkpoint */

/* What the program has done on a device. */
struct progress {
    uint64_t allocs, operations;
};

struct entry {
    struct vp_oom_record record; /* its number is 0 if there is none */
    struct vp_site *site;
    struct progress progress;
    const void *call_site; /* in PyTorch, if this error may yet be retried there */
};

/* Each under its device's lock. */
static struct history {
    uint64_t errors;
    struct entry open, last_error, error_before;

    uint64_t questions; /* for the free bytes */
    int64_t asked_at;
    uint64_t room_bytes; /* free and owned then, or VP_UNMEASURED */

    bool knows_others;
    struct vp_others others;
    uint64_t first_awaiting_others;
} histories[VP_MOST_DEVICES];

static atomic_uint_fast64_t numbers;

VP_THREAD_LOCAL uint64_t vp_oom_open_number;
static VP_THREAD_LOCAL bool has_counted_call;

static struct history *history_of(const struct vp_device *device)
{
    return &histories[device->facts.ordinal];
}

/* Under the device's lock. */
static struct progress progress_of(struct vp_device *device)
{
    const struct vp_window *run = &device->meter.run;
    return (struct progress){run->memory.allocs + device->account.window_counts.allocs,
                             run->operations + device->operations};
}

/* Between two questions, what lies outside the ledger is taken to stay the same. */
static void ask_for_room(struct vp_device *device)
{
    struct history *history = history_of(device);
    int64_t now = vp_clock_now();
    vp_lock(&device->lock);
    bool is_due = history->questions < FREELY_ASKED || now - history->asked_at > ASK_AGAIN_AFTER;
    if (is_due) {
        history->questions++;
        history->asked_at = now;
    }
    vp_unlock(&device->lock);
    if (!is_due)
        return;

    size_t free_bytes, total;
    vp_hook_depth++;
    bool answered = !vp_captures && vp_device_ask_memory(device, &free_bytes, &total);
    vp_hook_depth--;
    vp_lock(&device->lock);
    history->room_bytes = answered ? free_bytes + device->account.gauges.owned : VP_UNMEASURED;
    vp_unlock(&device->lock);
}

/* Under the device's lock. */
static void describe_device(struct vp_device *device, struct vp_oom_record *record)
{
    const struct history *history = history_of(device);
    record->device = device->facts.ordinal;
    record->gauges = device->account.gauges;
    record->has_tensors = device->account.has_tensors;
    record->untracked = vp_untracked_of(device);
    bool has_reading = record->untracked.code != VP_UNMEASURED;
    record->untracked.code = vp_untracked_code_bytes(device);
    if (!has_reading && !record->untracked.code)
        record->untracked.code = VP_UNMEASURED;
    record->free_bytes = history->room_bytes == VP_UNMEASURED
                             ? VP_UNMEASURED
                             : vp_excess(history->room_bytes, record->gauges.owned);
    record->others = history->knows_others ? history->others : VP_NO_OTHERS;
}

/* A retry of the program's own would come from the same call in PyTorch as the first attempt. */
static bool is_pytorchs_retry(const struct entry *open, const void *call_site, uint64_t bytes)
{
    return vp_oom_open_number == open->record.number && open->record.number && open->call_site &&
           call_site && call_site != open->call_site && bytes == open->record.requested_bytes;
}

/* Whether it is of the request that opened the entry. A cache of handles takes several for one
 * request, so where tensors are not seen, only the work that follows tells that it was served. */
static bool joins(const struct entry *open, const struct entry *news)
{
    bool takes_several = open->site ? open->site->kind == VP_KIND_HANDLE : open->record.has_tensors;
    if (open->call_site)
        return is_pytorchs_retry(open, news->call_site, news->record.requested_bytes);
    if (!vp_oom_open_number || vp_oom_open_number != open->record.number ||
        (!takes_several && news->progress.allocs != open->progress.allocs))
        return false;
    if (news->record.event == VP_OOM_RAISED)
        return news->record.cause == VP_BY_FRAMEWORK;
    return news->record.outcome == VP_OUTCOME_RECOVERED ||
           (news->record.outcome == VP_OUTCOME_UNKNOWN &&
            news->progress.operations == open->progress.operations &&
            news->record.requested_bytes <= open->record.requested_bytes);
}

/* Under the device's lock. Returns whether the log has room for it. */
static bool count(struct vp_device *device, const struct entry *news)
{
    struct history *history = history_of(device);
    struct vp_memory_counts *counts = &device->account.window_counts;
    bool is_refusal = news->record.event == VP_OOM_REFUSED;
    counts->ooms += is_refusal;
    history->open = *news;
    if (news->record.outcome == VP_OUTCOME_ERROR && !news->call_site)
        history->open.record.number = 0;
    if (!news->record.error_change)
        return is_refusal && counts->ooms <= MOST_RECORDS_A_WINDOW;
    history->errors++;
    history->error_before = history->last_error;
    history->last_error = *news;
    return ++counts->oom_errors <= MOST_RECORDS_A_WINDOW;
}

static void note(struct vp_device *device, struct entry *news)
{
    int saved_errno = errno;
    struct history *history = history_of(device);
    struct vp_oom_record *record = &news->record;
    ask_for_room(device);

    vp_lock(&device->lock);
    describe_device(device, record);
    news->progress = progress_of(device);
    record->error_change = record->outcome == VP_OUTCOME_ERROR;
    if (joins(&history->open, news)) {
        record->error_change -= history->open.record.outcome == VP_OUTCOME_ERROR;
        news->call_site = NULL;
        record->number = history->open.record.number;
        if (record->event == VP_OOM_RAISED) {
            record->cause = history->open.record.cause;
            record->refused_bytes = history->open.record.refused_bytes;
        }
    } else {
        record->number = ++numbers;
    }
    if (!history->first_awaiting_others)
        history->first_awaiting_others = record->number;
    record->time = news->site ? vp_trace_oom(news->site, record) : vp_clock_now();
    bool is_logged = count(device, news);
    vp_oom_open_number = history->open.record.number;
    vp_unlock(&device->lock);

    if (is_logged && news->site)
        vp_loaded_code_trace(device, record->number);
    if (is_logged)
        vp_log_oom(record);
    errno = saved_errno;
}

/* A convolution catches the error, and tries an algorithm with a smaller workspace. */
static bool will_be_caught(const struct vp_site *site)
{
    void *room[FRAMES_TO_THE_CATCHER];
    size_t count = FRAMES_TO_THE_CATCHER;
    void *const *frames = vp_caller_frames(site, room, &count);
    for (size_t at = 0; at < count; at++) {
        const struct vp_native_frame *frame = frames[at];
        if (frame->catches_oom)
            return true;
    }
    return false;
}

VP_RARE static void note_refusal(struct vp_device *device, struct vp_site *site,
                                 uint64_t requested_bytes, bool by_limit, bool is_of_drivers_pool)
{
    const struct vp_native_frame *asker = vp_caller_of_cuda(site);
    const char *cache = asker ? vp_cache_of_module(asker->module->path) : NULL;
    const void *call_site = cache == vp_pytorch && is_of_drivers_pool ? asker : NULL;
    /* PyTorch then passes each tensor's request on, and each refusal back. */
    if (cache == vp_pytorch && (is_of_drivers_pool || vp_pytorch_caches_nothing()))
        cache = NULL;
    vp_lock(&device->lock);
    bool is_seen_into = cache == vp_pytorch && device->account.has_tensors;
    vp_unlock(&device->lock);
    struct entry news = {.record = {.event = VP_OOM_REFUSED,
                                    .cause = by_limit ? VP_BY_LIMIT : VP_BY_DEVICE,
                                    .outcome = is_seen_into ? VP_OUTCOME_RECOVERED
                                               : cache      ? VP_OUTCOME_UNKNOWN
                                                            : VP_OUTCOME_ERROR,
                                    .requested_bytes = requested_bytes,
                                    .refused_bytes = requested_bytes,
                                    .cache = cache},
                         .site = site,
                         .call_site = call_site};
    note(device, &news);
    has_counted_call = true;
}

/* A request from a pool of the driver's has succeeded while this thread has an open entry. */
VP_RARE static void note_success(struct vp_device *device, struct vp_site *site, uint64_t bytes)
{
    struct history *history = history_of(device);
    const struct vp_native_frame *asker = vp_caller_of_cuda(site);
    vp_lock(&device->lock);
    struct entry open = history->open;
    bool is_recovery = is_pytorchs_retry(&open, asker, bytes) &&
                       history->last_error.record.number == open.record.number;
    if (is_recovery) {
        struct vp_memory_counts *window = &device->account.window_counts;
        (window->oom_errors ? window : &device->meter.run.memory)->oom_errors--;
        history->errors--;
        history->last_error = history->error_before;
        history->open.record.number = 0;
        open.record.event = VP_OOM_SETTLED;
        open.record.outcome = VP_OUTCOME_RECOVERED;
        open.record.error_change = -1;
        if (open.site)
            vp_trace_oom(open.site, &open.record);
    }
    vp_unlock(&device->lock);
    vp_oom_note_served();
    if (is_recovery)
        vp_log_oom(&open.record);
}

void vp_oom_note_request(const struct vp_request *request)
{
    if (request->result == CUDA_ERROR_OUT_OF_MEMORY)
        note_refusal(request->device, request->site, request->asked_bytes, !request->admitted,
                     request->is_of_drivers_pool);
    else if (request->result == CUDA_SUCCESS && request->is_of_drivers_pool && vp_oom_open_number)
        note_success(request->device, request->site, request->asked_bytes);
}

void vp_oom_call_refused(struct vp_device *device, const char *call)
{
    const struct vp_context *current = device ? NULL : vp_context_current();
    if (!device)
        device = current ? current->device : vp_device_next(VP_ALL_DEVICES, NULL);
    has_counted_call = true;
    if (!device)
        return;
    bool of_host = strstr(call, "MemHost") || strstr(call, "AllocHost");
    struct entry news = {.record = {.event = of_host ? VP_OOM_RAISED : VP_OOM_REFUSED,
                                    .cause = of_host ? VP_BY_HOST : VP_BY_DEVICE,
                                    .outcome = VP_OUTCOME_ERROR,
                                    .call = call},
                         .site = vp_call_site_on(device, VP_KIND_NONE)};
    note(device, &news);
}

void vp_oom_hook_returns(const void *function)
{
    int id = 0;
    while (!has_counted_call && id < VP_HOOK_COUNT && vp_next.by_id[id] != function)
        id++;
    if (!has_counted_call && id < VP_HOOK_COUNT)
        vp_oom_call_refused(NULL, vp_function_names[id]);
    has_counted_call = false;
}

void vp_oom_framework_error(struct vp_device *device, struct vp_site *site,
                            uint64_t requested_bytes)
{
    struct entry news = {
        .record = {.event = VP_OOM_RAISED,
                   .cause = VP_BY_FRAMEWORK,
                   .outcome = will_be_caught(site) ? VP_OUTCOME_RECOVERED : VP_OUTCOME_ERROR,
                   .requested_bytes = requested_bytes,
                   .cache = vp_pytorch},
        .site = site};
    note(device, &news);
}

bool vp_oom_awaits_others(struct vp_device *device)
{
    vp_lock(&device->lock);
    bool awaits = history_of(device)->first_awaiting_others;
    vp_unlock(&device->lock);
    return awaits;
}

void vp_oom_note_others(struct vp_device *device, const struct vp_others *others)
{
    struct history *history = history_of(device);
    vp_lock(&device->lock);
    uint64_t first = history->first_awaiting_others;
    history->first_awaiting_others = 0;
    history->knows_others = true;
    history->others = *others;
    vp_unlock(&device->lock);
    if (first && others->count && others->count != VP_UNMEASURED)
        vp_log_others(device->facts.ordinal, first, others);
}

/* Under the device's lock. */
static bool has_gone_on(struct vp_device *device, const struct entry *entry, bool has_failed)
{
    struct progress now = progress_of(device);
    return now.allocs != entry->progress.allocs || now.operations - entry->progress.operations >
                                                       (has_failed ? OPERATIONS_OF_A_SHUTDOWN : 0);
}

void vp_oom_finish(int exit_status)
{
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        vp_lock(&device->lock);
        struct entry open = history_of(device)->open;
        /* Where the framework was seen to cope, only a failed run says otherwise. */
        bool has_failed = exit_status > 0;
        bool ended_there = open.record.number && open.record.outcome != VP_OUTCOME_ERROR &&
                           !has_gone_on(device, &open, has_failed) &&
                           (has_failed || open.record.outcome == VP_OUTCOME_UNKNOWN);
        if (ended_there) {
            open.record.event = VP_OOM_SETTLED;
            open.record.error_change = 1;
            open.record.outcome = VP_OUTCOME_ERROR;
            count(device, &open);
            if (open.site)
                vp_trace_oom(open.site, &open.record);
        }
        vp_unlock(&device->lock);
        if (ended_there)
            vp_log_oom(&open.record);
    }
}

uint64_t vp_oom_last_error(struct vp_device *device, struct vp_oom_record *error, bool *went_on)
{
    const struct history *history = history_of(device);
    vp_lock(&device->lock);
    uint64_t errors = history->errors;
    *error = history->last_error.record;
    *went_on = has_gone_on(device, &history->last_error, true);
    vp_unlock(&device->lock);
    return errors;
}
