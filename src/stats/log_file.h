/* The process's log file. Any thread may write; a failure costs one warning in all. */
#ifndef VP_STATS_LOG_FILE_H
#define VP_STATS_LOG_FILE_H

#include "base/text.h"

#include <stdint.h>

#define VP_LOG_SUFFIX ".jsonl"

/* Makes the folder and a new file named after the stem. Never opens what already exists. */
void vp_log_open(const char *folder, const char *stem);

/* Appends one whole line or nothing. Without an essential line the rest could not be read, so
 * after its failure nothing is written until a new segment opens. */
void vp_log_write(const struct vp_text *line, bool essential);

/* What the caller must write before any other line. */
enum vp_log_need {
    VP_LOG_NEEDS_NOTHING,
    VP_LOG_NEEDS_TOTALS, /* lines were lost */
    VP_LOG_NEEDS_OPENING /* a segment has begun: the essential lines, then the totals */
};

/* Begins a new segment if this one is full, or someone has emptied, renamed or deleted it. */
enum vp_log_need vp_log_prepare(uint64_t *segment);

/* The lines that follow are the last. They get the room that was kept for them on a full disk. */
void vp_log_begin_closing(void);

/* Returns false, and stays open, if someone has taken the last lines away. */
bool vp_log_close(void);

/* NULL when there is no log. */
const char *vp_log_path(void);

#endif
