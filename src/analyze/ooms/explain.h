/* Says why each error happened and what to change. docs/out-of-memory.md gives the rules. */
#ifndef VP_ANALYZE_OOMS_EXPLAIN_H
#define VP_ANALYZE_OOMS_EXPLAIN_H

#include "analyze/model/model.h"

/* Once the process's errors and leaks are in the model, whatever file they came from. Fills in each
 * error's diagnosis and sentences, and adds their findings. */
void vp_ooms_explain(struct vp_model *model, struct vp_process *process);

#endif
