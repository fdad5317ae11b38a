#include "runtime/alloc/reclaim.h"

atomic_uint_fast64_t vp_release_count;

static struct VP_OWN_CACHE_LINE releases {
    uint64_t under_way;        /* under the device's lock */
    atomic_uint_fast64_t done; /* since the start */
} releases_of[VP_MOST_DEVICES];

struct vp_reclaimed vp_reclaim(struct vp_device *device, struct vp_demand demand)
{
    const atomic_uint_fast64_t *done = &releases_of[device->facts.ordinal].done;
    uint64_t start = *done;
    bool is_complete = true;
    for (int may_wait = false; may_wait <= demand.may_wait; may_wait++) {
        is_complete = true;
        for (const struct vp_reclaimer *at = vp_reclaimers; at->reclaim; at++) {
            struct vp_demand rest = demand;
            rest.may_wait = may_wait;
            rest.bytes = vp_excess(demand.bytes, *done - start);
            if (demand.sources & at->source && (rest.bytes || !demand.bytes))
                is_complete &= at->reclaim(device, &rest);
        }
    }
    return (struct vp_reclaimed){*done - start, is_complete};
}

void vp_reclaim_await(struct vp_device *device)
{
    vp_lock(&device->lock);
    while (vp_releasing_bytes(device))
        vp_wait(&device->changed, &device->lock);
    vp_unlock(&device->lock);
}

void vp_release_begin(struct vp_device *device, uint64_t bytes)
{
    releases_of[device->facts.ordinal].under_way += bytes;
}

void vp_release_end(struct vp_device *device, uint64_t bytes, bool is_released)
{
    struct releases *releases = &releases_of[device->facts.ordinal];
    releases->under_way -= bytes;
    if (is_released && bytes) {
        releases->done += bytes;
        vp_release_count++;
    }
    vp_wake_all(&device->changed);
}

uint64_t vp_releasing_bytes(const struct vp_device *device)
{
    return releases_of[device->facts.ordinal].under_way;
}
