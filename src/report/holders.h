/* Holders and findings in words. */
#ifndef VP_REPORT_HOLDERS_H
#define VP_REPORT_HOLDERS_H

#include "analyze/model.h"
#include "report/page.h"

/* "At the peak, libnccl.so.2 held 7.10 GiB, allocated under train.py:88"; empty if not known. */
struct vp_headline {
    char text[1024];
};
struct vp_headline vp_headline(const struct vp_device *device);

/* Each ends with a blank line, if it prints anything. */
void vp_print_holders(const struct vp_page *page, const struct vp_device *device);
void vp_print_findings(const struct vp_page *page, const struct vp_model *model,
                       const struct vp_process *process, int device);

#endif
