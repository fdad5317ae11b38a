#ifndef VP_BASE_CLOCK_H
#define VP_BASE_CLOCK_H

#include <stdint.h>

#define VP_US INT64_C(1000)
#define VP_MS INT64_C(1000000)
#define VP_SECOND INT64_C(1000000000)

/* Nanoseconds on the monotonic clock. */
int64_t vp_clock_now(void);

/* The same clock, up to 10 ms behind, for a fraction of the cost. */
int64_t vp_clock_coarse(void);

/* May return early. Keeps errno, and is no cancellation point. */
void vp_clock_sleep(int64_t ns);

#endif
