/* The FILE of `replay` and `plan`. */
#ifndef VP_CLI_COMMON_WORKLOAD_INPUT_H
#define VP_CLI_COMMON_WORKLOAD_INPUT_H

#include "analyze/workload/workload.h"
#include "cli/common/input.h"

#define VP_FULLEST_DEVICE (-1)

/* A workload for each device of a file of any format, for vp_workloads_free. NULL if there is none:
 * vp_input_close then says why. */
struct vp_workload *vp_input_read_workloads(struct vp_input *input, const char *path);

/* That device's; NULL, with a problem in the model, if there is none. It gets a note that names the
 * other devices and --device. */
struct vp_workload *vp_input_choose_workload(struct vp_input *input, struct vp_workload *list,
                                             int device);

#endif
