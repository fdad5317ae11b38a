/* Out-of-memory errors and refusals in words. */
#ifndef VP_REPORT_TEXT_ERRORS_H
#define VP_REPORT_TEXT_ERRORS_H

#include "analyze/model/model.h"
#include "report/text/page.h"

/* The last one that reached the program, or NULL. */
const struct vp_oom *vp_last_error(const struct vp_model_device *device);

/* What a reader who has lost a run looks for first: what happened, what the memory was, why, and
 * what to change. It takes the processes from `first` up to `end`, and of their devices the one
 * that failed first. Returns the error that it printed, or NULL. */
const struct vp_oom *vp_print_first_error(const struct vp_page *page,
                                          const struct vp_process *first,
                                          const struct vp_process *end);

/* The same four entries for one error. */
void vp_print_error(const struct vp_page *page, const struct vp_oom *error);

/* The count of a device's errors and refusals, and a few of them. */
void vp_print_refusals(const struct vp_page *page, const struct vp_model_device *device);

#endif
