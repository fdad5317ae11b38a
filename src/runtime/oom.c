#include "runtime/oom.h"

void vp_oom_framework_error(struct vp_device *device, struct vp_site *site,
                            uint64_t requested_bytes)
{
    (void)site;
    (void)requested_bytes;
    vp_lock(&device->lock);
    device->account.window_counts.oom_errors++;
    vp_unlock(&device->lock);
}
