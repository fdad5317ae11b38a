/* Finds the logs and traces that a path stands for, and reads them into the model. */
#ifndef VP_ANALYZE_FILES_SOURCES_H
#define VP_ANALYZE_FILES_SOURCES_H

#include "analyze/model/model.h"

#define VP_LATEST_RUN "latest"

enum vp_found {
    VP_FOUND_LOGS,
    VP_FOUND_NO_FILES, /* a folder that holds none */
    VP_FOUND_NOTHING   /* the model's problems say why */
};

/* `path` is a folder, "-" for standard input, or a file, which brings the rest of its file set
 * along. `run` chooses within a folder: a run's id, VP_LATEST_RUN for the one in which a process
 * started last, or NULL for all. A file that the model already holds is not read again. */
enum vp_found vp_sources_read(const char *path, const char *run, struct vp_model *model);

#endif
