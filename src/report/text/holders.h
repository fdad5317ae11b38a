/* Holders and findings in words. */
#ifndef VP_REPORT_TEXT_HOLDERS_H
#define VP_REPORT_TEXT_HOLDERS_H

#include "analyze/model/model.h"
#include "report/text/page.h"

/* "At the peak, libnccl.so.2 held 7.10 GiB, allocated under train.py:88"; empty if not known. */
struct vp_headline {
    char text[1024];
};
struct vp_headline vp_headline(const struct vp_model_device *device);

/* A row for each of the largest `most`, and one for the rest. A cache gets one row, with no line.
 */
void vp_print_holder_rows(const struct vp_page *page, const struct vp_holders *holders, size_t most,
                          bool with_stacks);

/* A copy with those that are known not to be PyTorch's. */
struct vp_holders vp_holders_beside_pytorch(const struct vp_holders *holders);

/* Each ends with a blank line, if it prints anything. */
void vp_print_holders(const struct vp_page *page, const struct vp_model_device *device);
void vp_print_findings(const struct vp_page *page, const struct vp_model *model,
                       const struct vp_process *process, int device);

#endif
