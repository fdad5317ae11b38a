/* Who this process is: the log's name and its first line. */
#ifndef VP_STATS_START_RECORD_H
#define VP_STATS_START_RECORD_H

#include "base/options.h"

/* Opens the log. Call once. */
void vp_start_log(const struct vp_settings *settings, int driver_version);

/* Valid until the next call. */
struct vp_text vp_start_line(uint64_t segment);

#endif
