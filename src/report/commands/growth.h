/* `report --since`. */
#ifndef VP_REPORT_COMMANDS_GROWTH_H
#define VP_REPORT_COMMANDS_GROWTH_H

#include "analyze/findings/growth.h"

void vp_report_growth_text(const struct vp_model *model, struct vp_growth *growth, bool in_full,
                           FILE *out);

/* The whole report, with `since` in each device. */
void vp_report_growth_json(const struct vp_model *model, struct vp_growth *growth, FILE *out);

#endif
