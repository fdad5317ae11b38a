/* Who this process is: the log's name and its first line. */
#ifndef VP_STATS_START_RECORD_H
#define VP_STATS_START_RECORD_H

#include "base/options.h"

/* Opens the log and writes `start`. Call once. */
void vp_record_start(const struct vp_settings *settings, int driver_version);

#endif
