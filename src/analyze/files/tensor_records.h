/* Decodes a trace's records of tensors, and feeds each device's history and the listener. */
#ifndef VP_ANALYZE_FILES_TENSOR_RECORDS_H
#define VP_ANALYZE_FILES_TENSOR_RECORDS_H

#include "analyze/history/history.h"
#include "trace/reader.h"

static inline bool vp_is_tensor_record(enum vp_record_type type)
{
    return type >= VP_RECORD_TENSOR && type <= VP_RECORD_TENSOR_LEVELS;
}

void vp_tensor_records_take(struct vp_history *history, struct vp_record *record);

/* Gives the model the tensors of every device, and their leaks. */
void vp_tensor_records_finish(struct vp_history *history);

/* Once the device's other figures are settled. */
void vp_tensor_figures_complete(const struct vp_history *history, struct vp_model_device *device);

#endif
