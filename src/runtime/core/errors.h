/* Whether blocks may be reused, and if not, why. */
#ifndef VP_RUNTIME_CORE_ERRORS_H
#define VP_RUNTIME_CORE_ERRORS_H

#include "runtime/core/device.h"
#include "runtime/core/process.h"

/* For the whole process, and for good. `reason` must outlive it. */
void vp_reuse_disable(const char *reason);
VP_RARE void vp_reuse_disable_for_no_memory(void);

/* Stops reuse if a library is loaded that cannot bear it. This takes the loader's lock, which a
 * fork can inherit and Python can hold while it waits, so keep it off the paths of allocation. */
void vp_reuse_check_libraries(void);

bool vp_result_is_sticky(CUresult result);
VP_RARE void vp_note_failure(CUresult result);
bool vp_saw_sticky_error(void);

/* Every result of the driver's passes through here. */
static inline CUresult vp_note_result(CUresult result)
{
    if (result != CUDA_SUCCESS)
        vp_note_failure(result);
    return result;
}

/* The driver scrubs large blocks, and programs lean on it. */
static inline bool vp_reuse_clears(uint64_t bytes)
{
    return vp_settings.fill == VP_FILL_ZERO ||
           (vp_settings.fill == VP_FILL_AUTO && bytes > VP_LARGEST_SMALL);
}

/* The rest need the device's lock. */
void vp_reuse_count_context(struct vp_context *context, int change);
void vp_reuse_reconsider(struct vp_device *device); /* when its pool has changed */

/* NULL, or what rules out reuse on this device. A capture only pauses it, and is not named. */
const char *vp_reuse_obstacle(const struct vp_device *device);

bool vp_reuse_allowed(const struct vp_context *context);

#endif
