/* Releases all idle memory on request. */
#ifndef VP_RUNTIME_SERVICE_TRIM_H
#define VP_RUNTIME_SERVICE_TRIM_H

#include "base/text.h"

#include <stdint.h>

/* Only where the program itself has asked: the trim may then wait for the device, as a free does.
 */
#define VP_TRIM_LIKE_A_FREE (-1)

/* With any other timeout it adds no wait to the program. For memory that cannot go without one, it
 * looks so long for a moment when the device is idle. Returns an enum vrampool_status, and adds a
 * line for each device to the report. Raise vp_hook_depth, and hold no lock. */
int vp_trim(uint64_t devices, int64_t timeout_ns, struct vp_text *report);

#endif
