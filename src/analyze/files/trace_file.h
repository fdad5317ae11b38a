/* Reads a process's trace, one segment after another, into the model. */
#ifndef VP_ANALYZE_FILES_TRACE_FILE_H
#define VP_ANALYZE_FILES_TRACE_FILE_H

#include "analyze/model/model.h"

struct vp_trace_file;

/* It joins the process that the model has from its log, if there is one. */
struct vp_trace_file *vp_trace_file_begin(struct vp_model *model);

/* Gives it the process of a log that lacks its start record, to join and to name. */
void vp_trace_file_name(struct vp_trace_file *trace, struct vp_process *nameless);

/* Call it just before the first segment is read, with the path of the last one. */
void vp_trace_file_find_journals(struct vp_trace_file *trace, const char *path, uint64_t key);

/* What cannot be read goes to the model's problems. `path` only names the stream. */
void vp_trace_file_read(struct vp_trace_file *trace, FILE *stream, const char *path);

/* Frees it, and returns whether it held a process. */
bool vp_trace_file_end(struct vp_trace_file *trace);

/* The `start` record that opens the stream, for the caller to release; else NULL. It has the
 * trace's own "segment", and its "key". */
json_t *vp_trace_read_start(FILE *stream);

#endif
