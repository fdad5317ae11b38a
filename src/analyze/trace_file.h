/* Reads a process's trace, one segment after another, into the model. */
#ifndef VP_ANALYZE_TRACE_FILE_H
#define VP_ANALYZE_TRACE_FILE_H

#include "analyze/model.h"

struct vp_trace_file;

/* It joins the process that the model has from its log, if there is one. */
struct vp_trace_file *vp_trace_file_begin(struct vp_model *model);

/* What cannot be read goes to the model's problems. `path` only names the stream. */
void vp_trace_file_read(struct vp_trace_file *trace, FILE *stream, const char *path);

/* Frees it, and returns whether it held a process. */
bool vp_trace_file_end(struct vp_trace_file *trace);

/* The `start` record that opens the stream, for the caller to release; else NULL. */
json_t *vp_trace_read_start(FILE *stream);

#endif
