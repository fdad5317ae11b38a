/* A stack in the text: the frames that tell it from others, or with --full all of them. */
#ifndef VP_REPORT_TEXT_STACK_H
#define VP_REPORT_TEXT_STACK_H

#include "analyze/model/holders.h"
#include "report/text/page.h"

void vp_print_stack(const struct vp_page *page, const struct vp_stack *stack);

/* On one line: "train.py:30 > adam.py:180", or "train.py:28 > AddmmBackward0". */
struct vp_lines_label {
    char text[768];
};
struct vp_lines_label vp_label_lines(const struct vp_stack *stack);

#endif
