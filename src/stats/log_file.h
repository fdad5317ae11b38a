/* The process's log file. Any thread may write; a failure costs one warning in all. */
#ifndef VP_STATS_LOG_FILE_H
#define VP_STATS_LOG_FILE_H

#include "base/text.h"

#include <stdint.h>

#define VP_LOG_SUFFIX ".jsonl"

/* Makes the folder and a new file named after the stem. Never opens what already exists. */
void vp_log_open(const char *folder, const char *stem, uint64_t budget);

/* Appends one whole line or nothing. Without an essential line the rest could not be read, so
 * its failure ends the log; after any other, the next line is tried afresh. */
void vp_log_write(const struct vp_text *line, bool essential);

/* Returns the number of the new segment, whose opening lines are then due; else 0. */
uint64_t vp_log_rotate_if_full(void);

/* NULL when there is no log. */
const char *vp_log_path(void);

#endif
