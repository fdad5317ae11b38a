/* The refusals and errors of a trace, with who held memory at each. */
#ifndef VP_ANALYZE_FILES_TRACED_OOMS_H
#define VP_ANALYZE_FILES_TRACED_OOMS_H

#include "analyze/history/history.h"
#include "trace/reader.h"

/* An OOM or OOM_CODE record, whose event has been decoded. */
void vp_traced_ooms_take(struct vp_history *history, struct vp_past_site *site, uint64_t thread,
                         struct vp_record *record);

/* At the end, in this order. The first settles the outcomes, which the search for leaks needs. The
 * second takes over what vp_tensor_history_finish has kept. The third gives the list to the device.
 */
void vp_traced_ooms_settle(struct vp_history *history, struct vp_past_device *past);
void vp_traced_ooms_take_tensors(struct vp_past_device *past,
                                 struct vp_tensor_moment kept[static VP_MOST_OOMS]);
void vp_traced_ooms_finish(struct vp_history *history, struct vp_past_device *past);

#endif
