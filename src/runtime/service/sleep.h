/* Moves device memory to the host, and back. Each function returns an enum vrampool_status, and
 * adds whole lines for a person to the report: what moved and what stayed, or why nothing did.
 * Raise vp_hook_depth, and hold no lock. Several threads may call at once. */
#ifndef VP_RUNTIME_SERVICE_SLEEP_H
#define VP_RUNTIME_SERVICE_SLEEP_H

#include "base/text.h"

#include <stdint.h>

/* The timeout bounds the wait for running work. */
int vp_sleep(int64_t timeout_ns, struct vp_text *report);

int vp_wake(struct vp_text *report);

#endif
