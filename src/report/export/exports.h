/* Other tools' formats. Those that stream have a listener, which the model needs before it reads.
 */
#ifndef VP_REPORT_EXPORT_EXPORTS_H
#define VP_REPORT_EXPORT_EXPORTS_H

#include "analyze/model/listener.h"

/* Chrome's trace events, which Perfetto reads. */
struct vp_perfetto;
struct vp_perfetto *vp_perfetto_begin(FILE *out, struct vp_listener *listener);
void vp_perfetto_end(struct vp_perfetto *perfetto);

void vp_csv_begin_samples(FILE *out, struct vp_listener *listener);
void vp_csv_begin_events(FILE *out, struct vp_listener *listener);
void vp_csv_holders(const struct vp_model *model, FILE *out);
void vp_csv_tensor_holders(const struct vp_model *model, FILE *out);

void vp_prometheus_print(const struct vp_process *const *processes, size_t count, FILE *out);

#endif
