/* Tensors in words. */
#ifndef VP_REPORT_TEXT_TENSORS_H
#define VP_REPORT_TEXT_TENSORS_H

#include "analyze/model/model.h"
#include "report/text/page.h"

/* An entry such as "optimizer 8.20 GiB, activation 8.08 GiB", largest first. */
void vp_print_categories(const struct vp_page *page, const struct vp_holders *tensors);

/* A row for each category and line, `most` of them and one for the rest. */
void vp_print_tensor_rows(const struct vp_page *page, const struct vp_holders *tensors,
                          size_t most);

/* At the peak, at an error and at the end. Each list ends with a blank line. */
void vp_print_tensors(const struct vp_page *page, const struct vp_model_device *device);

#endif
