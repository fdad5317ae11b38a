/* What the driver counts beyond the ledger, and how much of that is contexts and code. */
#ifndef VP_RUNTIME_TRACK_UNTRACKED_H
#define VP_RUNTIME_TRACK_UNTRACKED_H

#include "driver/nvml_card.h"
#include "runtime/core/context.h"

/* 0 while the ledger and the driver may disagree. Else it stays the same for as long as they agree
 * and nothing changes, so a reading that lies between two equal stamps can be used. `own_calls` is
 * how many of the memory calls in flight belong to this thread. */
uint64_t vp_ledger_stamp(struct vp_device *device, int own_calls);

/* Takes a reading, on the thread that asks NVML, and tells `note_others` of the card's other
 * processes. Returns false if the device's memory changed meanwhile, so that another would help. */
bool vp_untracked_read(struct vp_device *device, const struct vp_nvml_card *card,
                       void (*note_others)(struct vp_device *, const struct vp_others *));

/* The rest need the device's lock. */

struct vp_untracked vp_untracked_of(const struct vp_device *device);

/* Whether a context has started or ended since the last reading. */
bool vp_untracked_is_stale(const struct vp_device *device);

/* Code that was measured as it was loaded or unloaded. */
uint64_t vp_untracked_code_bytes(const struct vp_device *device);
void vp_untracked_add_code(const struct vp_context *context, int64_t bytes);

/* These take the lock themselves. */
vp_device_listener vp_untracked_add_device;
vp_context_listener vp_untracked_end_context;

#endif
