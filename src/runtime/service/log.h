/* Writes the devices' records to the log, in order, with the summary last. Hold no table's lock. */
#ifndef VP_RUNTIME_SERVICE_LOG_H
#define VP_RUNTIME_SERVICE_LOG_H

#include "runtime/core/device.h"

/* When the log began. */
extern int64_t vp_log_origin;

/* Describes the device in the log and the trace, and puts it in use. The first one opens them. */
vp_device_listener vp_log_add_device;

/* Call it often. It writes out the trace, and begins again a file that someone has taken away. */
void vp_log_tick(void);

/* Ends every device's window at `now`, and logs it. */
void vp_log_sample(int64_t now);

void vp_log_oom(const struct vp_oom_record *refusal);
void vp_log_others(int device, uint64_t number, const struct vp_others *others);
void vp_log_mark(const char *name);

/* The program has made calls that we did not see, or may have. Every later sample says so. */
void vp_log_note_missed_calls(void);

/* Writes the summaries and closes the files. The status is -1 if unknown. */
void vp_log_finish(int64_t end, int exit_status);

#endif
