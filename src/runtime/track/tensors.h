/* The second level of the ledger: the tensors inside PyTorch's cache. */
#ifndef VP_RUNTIME_TRACK_TENSORS_H
#define VP_RUNTIME_TRACK_TENSORS_H

#include "runtime/core/device.h"

/* PyTorch's reports, with its own totals. `bytes` is negative for a free. It holds its allocator's
 * mutex for the device, so they come in order. Hold no lock of ours. */
void vp_tensors_note(struct vp_device *device, uint64_t address, int64_t bytes, uint64_t allocated,
                     uint64_t reserved);

/* Returns the site of the request, or NULL without a trace. */
struct vp_site *vp_tensors_note_error(struct vp_device *device, uint64_t requested_bytes,
                                      uint64_t allocated, uint64_t reserved);

/* Under the device's lock, for each change in the ledger. PyTorch does not report that its cache
 * shrinks, and where it has no cache of its own, each of its allocations is a tensor. */
vp_ledger_listener vp_tensors_observe;

#endif
