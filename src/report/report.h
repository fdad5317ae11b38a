/* The ways to show the model. */
#ifndef VP_REPORT_REPORT_H
#define VP_REPORT_REPORT_H

#include "analyze/model/model.h"

void vp_report_text(const struct vp_model *model, bool in_full, FILE *out);
void vp_report_json(const struct vp_model *model, FILE *out);
void vp_report_html(const struct vp_model *model, FILE *out);

/* "python, rank 0, pid 4242 on node7" */
struct vp_title {
    char text[320];
};
struct vp_title vp_process_title(const struct vp_process *process);

/* Prints a document in ASCII, so that no text in it can steer a terminal, and releases it. */
void vp_json_print(json_t *document, FILE *out);

#endif
