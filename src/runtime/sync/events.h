/* Events without timing. Each context keeps as many as it has needed at once. */
#ifndef VP_RUNTIME_SYNC_EVENTS_H
#define VP_RUNTIME_SYNC_EVENTS_H

#include "runtime/core/context.h"

/* Whether the driver can record one event for all of a context's work. */
bool vp_driver_has_context_events(void);

/* The context is current. NULL if the driver refuses to make one. */
CUevent vp_event_take(struct vp_context *context);
void vp_event_put(struct vp_context *context, CUevent event); /* accepts NULL */

/* Under the device's lock. Taking gives NULL if there is no spare one. */
CUevent vp_event_take_locked(struct vp_context *context);
void vp_event_put_locked(struct vp_context *context, CUevent event);

/* Waits for so long at most. CUDA has no wait with a timeout, so it asks again and again. */
CUresult vp_event_poll(CUevent event, int64_t timeout_ns);

vp_context_listener vp_events_end_context;

#endif
