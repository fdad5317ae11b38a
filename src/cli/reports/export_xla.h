/* `export --format xla`, which takes any file that `plan` takes. */
#ifndef VP_CLI_REPORTS_EXPORT_XLA_H
#define VP_CLI_REPORTS_EXPORT_XLA_H

#include "cli/common/input.h"

/* Without `path`, the latest run. Closes the input, and returns the exit status. */
int vp_export_xla(struct vp_input *input, const char *path, const char *output_path);

#endif
