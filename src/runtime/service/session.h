/* The library's life in a process: from the first use of a device to the summary at exit. */
#ifndef VP_RUNTIME_SERVICE_SESSION_H
#define VP_RUNTIME_SERVICE_SESSION_H

#include "runtime/core/device.h"

/* Starts our threads, and asks to hear of the exit. */
vp_device_listener vp_session_start;

/* The runtime ends its contexts at exit, which would hide what the program still held. So at exit
 * this finishes the session first. */
vp_context_listener vp_session_close_context;

/* Stops our threads and writes the summary. Later calls do nothing. If exit has yet to pass us
 * its status, this is put off until then. */
void vp_session_finish(void);

#endif
