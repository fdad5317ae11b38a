/* The life of the log and the trace: from the first use of a device to the summary at exit. */
#ifndef VP_RUNTIME_SERVICE_SESSION_H
#define VP_RUNTIME_SERVICE_SESSION_H

#include "runtime/core/device.h"

/* When the log began. */
extern int64_t vp_session_origin;

/* Each once, in this order. The second calls the loader, so hold no lock. */
void vp_session_open(void);
void vp_session_start_workers(void);

/* Describes the device in the files, and puts it in use. */
void vp_session_add_device(const struct vp_device *device);

/* Call it often. It writes out the trace, and begins again a file that someone has taken away. */
void vp_session_tick(void);

/* Ends every device's window at `now`, and logs it. */
void vp_session_sample(int64_t now);

void vp_session_record_oom(const struct vp_oom_record *refusal);
void vp_session_record_others(int device, uint64_t number, const struct vp_others *others);
void vp_session_record_mark(const char *name);

/* Stops our threads and writes the summary. Later calls do nothing. If exit has yet to pass us
 * its status, this is put off until then. */
void vp_session_finish(void);

#endif
