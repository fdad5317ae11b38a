/* The scheduler: a discrete-event model that is run up to the host's clock by whoever looks.
 *
 * A copy to or from the host takes its bytes over the PCIe rate, one at a time in each
 * direction. A copy between devices uses the NVLink rate if there is one, and they run one at a
 * time. A copy within a device takes twice its bytes over the memory rate, a memset once, and a
 * kernel 2 us; these run side by side. Host functions run one at a time, on a thread that may
 * not call the driver. sim/models.c has the rates.
 *
 * Events carry these modelled times, so a loaded host does not change the time between them. An
 * event, one operation and a second event count as submitted together if one thread submits them
 * to one stream with less than 200 us between the calls. */
#include "sim/driver/work.h"

#include <semaphore.h>
#include <stdlib.h>
#include <utlist.h>

#define NEVER INT64_MAX
#define LONGEST_NS (INT64_C(1) << 60)
#define TICK_NS (500 * VP_US)       /* of the device thread, while there is work */
#define SHORTEST_SLEEP (30 * VP_US) /* a sleep would overshoot by more than that */

struct sim_stream *sim_busy_streams;

static pthread_cond_t work_ended, work_queued, host_work_due;
static bool device_thread_asleep;
static sem_t joined;

void sim_action_drop(struct sim_action *action)
{
    if (!action || action->shares--)
        return;
    if (action->dispose)
        action->dispose(action);
    free(action);
}

struct sim_work *sim_work_hold(struct sim_work *work)
{
    work->references++;
    return work;
}

void sim_work_drop(struct sim_work *work)
{
    if (work && !--work->references)
        free(work);
}

struct sim_work *sim_work_queue(struct sim_stream *stream, struct sim_action *action, int64_t at)
{
    struct sim_work *work = sim_new(sizeof *work);
    *work = (struct sim_work){.references = 1, .start = at, .action = action};
    if (stream->last) {
        stream->last->next = work;
    } else {
        stream->first = work;
        DL_APPEND(sim_busy_streams, stream);
    }
    stream->last = work;
    if (device_thread_asleep)
        pthread_cond_signal(&work_queued);
    return work;
}

void sim_work_await(struct sim_work *work, struct sim_work *earlier)
{
    if (!earlier)
        return;
    work->awaited = sim_resize(work->awaited, (work->awaited_count + 1) * sizeof(void *));
    work->awaited[work->awaited_count++] = sim_work_hold(earlier);
}

/* When the first work of the stream starts or ends, if that is known. */
static int64_t next_change(struct sim_stream *stream)
{
    struct sim_work *work = stream->first;
    if (work->state != SIM_QUEUED)
        return work->state == SIM_RUNNING ? work->end : NEVER;
    for (; work->awaited_count; work->awaited_count--) {
        struct sim_work *earlier = work->awaited[work->awaited_count - 1];
        if (earlier->state != SIM_DONE)
            return NEVER;
        work->start = SIM_MAX(work->start, earlier->end);
        sim_work_drop(earlier);
    }
    return work->start = SIM_MAX(work->start, stream->free_at);
}

static void count_kernel_time(const struct sim_stream *stream, int64_t until)
{
    const struct sim_work *work = stream->first;
    struct sim_device *device = stream->object.context->device;
    int64_t from = SIM_MAX(work->start, device->kernels_counted_to);
    if (!work->action || !work->action->is_kernel || until <= from)
        return;
    sim_device_count(device, SIM_KERNEL_NS, (uint64_t)(until - from));
    device->kernels_counted_to = until;
}

static void retire(struct sim_stream *stream, int64_t at)
{
    struct sim_work *work = stream->first;
    count_kernel_time(stream, at);
    work->state = SIM_DONE;
    work->end = stream->free_at = at;
    work->result = stream->object.context->home->sticky;
    sim_action_drop(work->action);
    free(work->awaited);
    stream->first = work->next;
    if (work->references > 1)
        pthread_cond_broadcast(&work_ended);
    sim_work_drop(work);
    if (stream->first)
        return;
    stream->last = NULL;
    DL_DELETE(sim_busy_streams, stream);
    if (!stream->object.handle)
        free(stream);
}

static void start(struct sim_stream *stream)
{
    struct sim_work *work = stream->first;
    struct sim_action *action = work->action;
    struct sim_context *context = stream->object.context;
    if (action && action->on_host) {
        work->state = SIM_FOR_HOST;
        pthread_cond_signal(&host_work_due);
        return;
    }
    if (action && action->begin && !context->home->sticky)
        context->home->sticky = action->begin(action, context);
    if (!action || context->home->sticky) {
        retire(stream, work->start);
        return;
    }
    int64_t *engine_free_at = &context->device->engine_free_at[action->engine];
    if (action->engine)
        work->start = SIM_MAX(work->start, *engine_free_at);
    work->end = *engine_free_at = work->start + SIM_MIN(action->ns, LONGEST_NS);
    work->state = SIM_RUNNING;
}

static bool try_to_end(struct sim_stream *stream, int64_t at)
{
    struct sim_action *action = stream->first->action;
    struct sim_context *context = stream->object.context;
    CUresult result = context->home->sticky;
    if (!result && action->end)
        result = action->end(action, context);
    if (result == CUDA_ERROR_NOT_READY) {
        stream->first->state = SIM_POLLING;
        return false;
    }
    context->home->sticky = result;
    retire(stream, at);
    return true;
}

static bool end_some_poller(int64_t now)
{
    struct sim_stream *stream;
    DL_FOREACH (sim_busy_streams, stream)
        if (stream->first->state == SIM_POLLING && try_to_end(stream, now))
            return true;
    return false;
}

/* Gives the time of the next change. */
static int64_t run_until(int64_t now)
{
    for (;;) {
        struct sim_stream *stream, *soonest = NULL;
        int64_t at = NEVER;
        DL_FOREACH (sim_busy_streams, stream) {
            int64_t change = next_change(stream);
            if (change < at) {
                at = change;
                soonest = stream;
            }
        }
        if (!soonest || at > now) {
            if (!end_some_poller(now))
                return at;
        } else if (soonest->first->state == SIM_QUEUED) {
            start(soonest);
        } else {
            try_to_end(soonest, at);
        }
    }
}

void sim_work_advance(void)
{
    if (sim_busy_streams)
        run_until(vp_clock_now());
}

CUresult sim_work_wait(struct sim_work *work)
{
    if (!work)
        return CUDA_SUCCESS;
    sim_thread.waits++;
    sim_work_hold(work);
    while (work->state != SIM_DONE) {
        int64_t now = vp_clock_now();
        int64_t next = run_until(now);
        if (work->state == SIM_DONE)
            break;
        if (next - now > SHORTEST_SLEEP) {
            sim_sleep(&work_ended, next == NEVER ? 0 : next);
        } else {
            sim_unlock();
            sim_lock();
        }
    }
    CUresult result = work->result;
    sim_work_drop(work);
    return result;
}

SIM_EXPORT uint64_t vpsim_waits(void)
{
    return sim_thread.waits;
}

/* Lets work end, and other processes see it, while the program makes no call. */
static void *run_device(void *unused)
{
    struct sim_process *process = sim_process = sim_machine_join(&sim_machine);
    sem_post(&joined);
    if (!process)
        return unused;
    sim_lock();
    for (;;) {
        device_thread_asleep = !sim_busy_streams;
        if (device_thread_asleep)
            sim_sleep(&work_queued, 0);
        device_thread_asleep = false;
        sim_sleep(&work_queued, vp_clock_now() + TICK_NS);

        int64_t now = vp_clock_now();
        run_until(now);
        const struct sim_stream *stream;
        DL_FOREACH (sim_busy_streams, stream)
            if (stream->first->state != SIM_QUEUED)
                count_kernel_time(stream, now);
    }
}

static void *run_host_functions(void *unused)
{
    sim_thread.in_host_function = true;
    sim_lock();
    for (;;) {
        struct sim_stream *stream, *due = NULL;
        DL_FOREACH (sim_busy_streams, stream)
            if (stream->first->state == SIM_FOR_HOST &&
                (!due || stream->first->start < due->first->start))
                due = stream;
        if (!due) {
            sim_sleep(&host_work_due, 0);
            continue;
        }
        struct sim_action *action = due->first->action;
        CUresult status = due->object.context->home->sticky;
        due->first->state = SIM_ON_HOST;
        sim_unlock();
        action->on_host(action, status);
        sim_lock();
        retire(due, vp_clock_now());
        sim_work_advance();
    }
    return unused;
}

bool sim_work_start_threads(void)
{
    sim_condition_init(&work_ended);
    sim_condition_init(&work_queued);
    sim_condition_init(&host_work_due);
    sem_init(&joined, 0, 0);
    if (!sim_thread_start(run_device, "vpsim-device"))
        return false;
    while (sem_wait(&joined))
        continue;
    return sim_process && sim_thread_start(run_host_functions, "vpsim-host");
}
