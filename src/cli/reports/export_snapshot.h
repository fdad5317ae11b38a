/* export --format snapshot */
#ifndef VP_CLI_REPORTS_EXPORT_SNAPSHOT_H
#define VP_CLI_REPORTS_EXPORT_SNAPSHOT_H

#include "cli/common/input.h"

/* A NULL path is the latest run. Closes the input, and returns the exit status. */
int vp_export_snapshot(struct vp_input *input, const char *path, const char *output_path);

#endif
