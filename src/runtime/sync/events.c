#include "runtime/sync/events.h"

#include <stdlib.h>

#define CONTEXT_EVENTS_DRIVER 12050
#define SPIN_TIME (50 * VP_US) /* an event on an idle device completes sooner */
#define POLL_INTERVAL (100 * VP_US)

static struct VP_OWN_CACHE_LINE spares {
    CUevent *events;
    size_t count, capacity;
} spares_of[VP_MOST_CONTEXTS];

bool vp_driver_has_context_events(void)
{
    return vp_driver_version >= CONTEXT_EVENTS_DRIVER && vp_driver_has(VP_ID_cuCtxRecordEvent);
}

CUevent vp_event_take_locked(struct vp_context *context)
{
    struct spares *spares = &spares_of[context->index];
    return spares->count ? spares->events[--spares->count] : NULL;
}

VP_RARE static bool grow(struct spares *spares)
{
    size_t capacity = 2 * spares->capacity + 16;
    CUevent *events = (CUevent *)realloc((void *)spares->events, capacity * sizeof(CUevent));
    if (events)
        *spares = (struct spares){events, spares->count, capacity};
    return events;
}

/* An event that we have no memory to remember ends with its context. */
void vp_event_put_locked(struct vp_context *context, CUevent event)
{
    struct spares *spares = &spares_of[context->index];
    if (event && (spares->count < spares->capacity || grow(spares)))
        spares->events[spares->count++] = event;
}

VP_APART CUevent vp_event_take(struct vp_context *context)
{
    vp_lock(&context->device->lock);
    CUevent event = vp_event_take_locked(context);
    vp_unlock(&context->device->lock);
    if (event)
        return event;

    /* Spin or sleep, as the program chose for the context. */
    unsigned scheduling = 0;
    vp_driver.cuCtxGetFlags(&scheduling);
    bool sleeps = (scheduling & CU_CTX_SCHED_MASK) == CU_CTX_SCHED_BLOCKING_SYNC;
    unsigned flags = CU_EVENT_DISABLE_TIMING | (sleeps ? CU_EVENT_BLOCKING_SYNC : 0);
    return vp_note_result(vp_driver.cuEventCreate(&event, flags)) ? NULL : event;
}

void vp_event_put(struct vp_context *context, CUevent event)
{
    vp_lock(&context->device->lock);
    vp_event_put_locked(context, event);
    vp_unlock(&context->device->lock);
}

CUresult vp_event_poll(CUevent event, int64_t timeout_ns)
{
    for (int64_t start = vp_clock_now();;) {
        int64_t waited = vp_clock_now() - start;
        CUresult result = vp_note_result(vp_driver.cuEventQuery(event));
        if (result != CUDA_ERROR_NOT_READY || waited >= timeout_ns)
            return result;
        if (waited > SPIN_TIME)
            vp_clock_sleep(POLL_INTERVAL);
    }
}

void vp_events_end_context(struct vp_context *context)
{
    vp_lock(&context->device->lock);
    spares_of[context->index].count = 0;
    vp_unlock(&context->device->lock);
}
