/* What the driver counts beyond the ledger, and how much of that is contexts and code. */
#ifndef VP_RUNTIME_TRACK_UNTRACKED_H
#define VP_RUNTIME_TRACK_UNTRACKED_H

#include "driver/nvml_card.h"
#include "runtime/core/device.h"

/* Around a call during which the driver and the ledger may disagree. No reading that overlaps one
 * is used. NULL is accepted. */
static inline void vp_memory_call_begin(struct vp_device *device)
{
    if (device)
        device->calls_in_flight++;
}

static inline void vp_memory_call_end(struct vp_device *device)
{
    if (device) {
        device->generation++;
        device->calls_in_flight--;
    }
}

/* Takes a reading, on the thread that asks NVML. Returns false if the device was not still. */
bool vp_untracked_read(struct vp_device *device, const struct vp_nvml_card *card);

/* Around a call that may load or unload code in this context, which may be NULL. The end returns
 * how many bytes were loaded. */
struct vp_code_measure {
    struct vp_context *context; /* NULL if it is not measured */
    uint64_t stamp, free_bytes;
};
struct vp_code_measure vp_code_measure_begin(struct vp_context *context);
uint64_t vp_code_measure_end(const struct vp_code_measure *measure, bool unloads);

/* True once in a context for a number that names some code, such as a kernel's handle: the driver
 * loads code when it is first used. */
bool vp_code_is_new(const struct vp_context *context, uint64_t name);

#endif
