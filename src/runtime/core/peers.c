#include "runtime/core/peers.h"

static atomic_uint_fast64_t roamers;

static void add(atomic_uint_fast64_t *set, uint64_t members)
{
    if (members & ~*set)
        *set |= members;
}

void vp_peers_link(const struct vp_context *accessor, const struct vp_context *owner, bool enabled)
{
    if (!accessor || !owner) {
        add(&roamers, VP_ALL_DEVICES);
        return;
    }
    add(&accessor->device->neighbours, owner->device->bit);
    add(&owner->device->neighbours, accessor->device->bit);
    if (enabled)
        owner->device->accessors |= accessor->device->bit;
    else
        owner->device->accessors &= ~accessor->device->bit;
}

void vp_peers_note_use(const struct vp_device *visitor, uint64_t devices)
{
    VP_EACH_DEVICE (device, devices & ~visitor->bit)
        add(&device->neighbours, visitor->bit);
}

void vp_peers_link_all(struct vp_device *device)
{
    add(&roamers, device->bit);
    add(&device->neighbours, VP_ALL_DEVICES);
}

uint64_t vp_peers_direct(const struct vp_device *device)
{
    return device->accessors & vp_used_devices & ~device->bit;
}

uint64_t vp_peers_indirect(const struct vp_device *device)
{
    return (device->neighbours | roamers) & vp_used_devices & ~device->bit;
}

bool vp_peers_any(const struct vp_device *device)
{
    return (device->accessors | device->neighbours | roamers) & vp_used_devices & ~device->bit;
}

void vp_peers_forget(struct vp_device *device)
{
    device->accessors = 0;
    VP_EACH_DEVICE (other, VP_ALL_DEVICES)
        other->accessors &= ~device->bit;
}
