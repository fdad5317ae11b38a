/* The text report of another tool's file, which knows far less than a log. */
#ifndef VP_REPORT_TEXT_OTHER_FILE_H
#define VP_REPORT_TEXT_OTHER_FILE_H

#include "analyze/model/model.h"
#include "report/text/page.h"

void vp_print_other_file(const struct vp_page *page, const struct vp_model *model,
                         const struct vp_process *process);

#endif
