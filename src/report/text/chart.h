#ifndef VP_REPORT_TEXT_CHART_H
#define VP_REPORT_TEXT_CHART_H

#include "analyze/model/model.h"
#include "report/text/page.h"

/* Memory over time, each column at its highest; for a run too short for that, the peaks as bars.
 * Ends with a blank line. Draws nothing for a device that held no memory. */
void vp_chart_draw(const struct vp_page *page, const struct vp_model_device *device);

#endif
