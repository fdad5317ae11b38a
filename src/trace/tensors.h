/* The trace of a framework's tensors. The rules of writer.h hold. The calls for one device must
 * come in order, as they do under its lock. */
#ifndef VP_TRACE_TENSORS_H
#define VP_TRACE_TENSORS_H

#include "trace/sites.h"

void vp_trace_tensor_alloc(struct vp_site *site, uint64_t address, uint64_t bytes);
void vp_trace_tensor_free(int device, uint64_t address);
void vp_trace_tensor_error(struct vp_site *site, uint64_t requested_bytes);
void vp_trace_segment(int device, uint64_t address, uint64_t bytes, bool is_expandable,
                      bool is_added);
void vp_trace_reserved(int device, uint64_t bytes);

/* A pass's or a step's start or end, for all devices. A pass's is ignored if it changes nothing. */
void vp_trace_training(enum vp_tensor_action action);

/* Tells the reader to show no tensors for the device. */
void vp_trace_give_up_tensors(int device);

/* Records who holds what now, if the events would not outlast a long run. */
void vp_trace_glimpse_tensors(void);

#endif
