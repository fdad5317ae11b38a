/* Reads a JSON Lines log in memory that does not grow with its length. */
#ifndef VP_ANALYZE_LOG_H
#define VP_ANALYZE_LOG_H

#include "analyze/model.h"

/* Adds what can be read to the model, and what cannot to its problems. `path` only names the
 * stream. Returns whether it held a process. */
bool vp_log_read(FILE *stream, const char *path, struct vp_model *model);

/* The start record that opens the stream, for the caller to release; else NULL. */
json_t *vp_log_read_start(FILE *stream);

#endif
