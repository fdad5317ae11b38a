/* Reads a JSON Lines log in memory that does not grow with its length. */
#ifndef VP_ANALYZE_FILES_LOG_H
#define VP_ANALYZE_FILES_LOG_H

#include "analyze/files/records.h"

/* One segment. Adds what can be read to the records' model, and what cannot to its problems. Their
 * `path` only names the stream. */
void vp_log_read(FILE *stream, struct vp_records *records);

/* The same for a segment that another follows. */
void vp_log_read_older(FILE *stream, struct vp_records *records);

/* The start record that opens the stream, for the caller to release; else NULL. */
json_t *vp_log_read_start(FILE *stream);

#endif
