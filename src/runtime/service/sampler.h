/* Our two threads. One reads events, lets idle blocks decay and ends windows. The other asks NVML,
 * which is slow and can hang, or without it the driver, what memory is in use. */
#ifndef VP_RUNTIME_SERVICE_SAMPLER_H
#define VP_RUNTIME_SERVICE_SAMPLER_H

#include <stdbool.h>
#include <stdint.h>

/* Returns whether the first thread runs. */
bool vp_sampler_start(void);

/* Marks the process as exiting. Returns the time at which the last window ends. */
int64_t vp_sampler_stop(void);

#endif
