/* Gives all idle memory back on request. */
#ifndef VP_RUNTIME_SERVICE_TRIM_H
#define VP_RUNTIME_SERVICE_TRIM_H

#include "base/text.h"

#include <stdint.h>

/* Only where the program itself has asked: the trim then waits for the device, as a free does. */
#define VP_TRIM_LIKE_A_FREE (-1)

/* With any other timeout it adds no wait to the program, which could deadlock a collective: it
 * looks so long for a moment when each device is idle. Returns an enum vrampool_status, and adds a
 * line for each device to the report. Raise vp_hook_depth, and hold no lock. */
int vp_trim(uint64_t devices, int64_t timeout_ns, struct vp_text *report);

#endif
