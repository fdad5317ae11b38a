/* A note of the last `vrampool run`, in the folder of logs. A program that the library never
 * reaches leaves no log, and without the note an earlier run's logs would pass for its own. */
#ifndef VP_CLI_COMMON_LAST_RUN_H
#define VP_CLI_COMMON_LAST_RUN_H

#include "analyze/model/model.h"

/* Does nothing where there are no earlier logs, or the note cannot be written. `run_id` is one that
 * no other run has, or NULL. */
void vp_last_run_note(const char *folder, const char *program, const char *run_id);

/* A sentence of the model's if none of its processes is from the noted run or a later one; else
 * NULL. */
const char *vp_last_run_unseen(const char *folder, struct vp_model *model, bool *is_alive);

#endif
