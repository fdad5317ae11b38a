#include "runtime/core/peers.h"

static atomic_uint_fast64_t direct[VP_MOST_DEVICES], linked[VP_MOST_DEVICES];
static atomic_uint_fast64_t linked_to_all;

/* It reads first, since this runs for every copy and seldom changes anything. */
static void add(atomic_uint_fast64_t *set, uint64_t members)
{
    if (members & ~*set)
        *set |= members;
}

void vp_peers_link(const struct vp_context *accessor, const struct vp_context *owner, bool enabled)
{
    if (!accessor || !owner) {
        add(&linked_to_all, VP_ALL_DEVICES);
        return;
    }
    vp_peers_note_use(accessor->device, owner->device->bit);
    vp_peers_note_use(owner->device, accessor->device->bit);
    if (enabled)
        direct[owner->device->facts.ordinal] |= accessor->device->bit;
    else
        direct[owner->device->facts.ordinal] &= ~accessor->device->bit;
}

void vp_peers_note_use(const struct vp_device *user, uint64_t devices)
{
    VP_EACH_DEVICE (device, devices & ~user->bit)
        add(&linked[device->facts.ordinal], user->bit);
}

void vp_peers_link_all(const struct vp_device *device)
{
    add(&linked_to_all, device->bit);
    add(&linked[device->facts.ordinal], VP_ALL_DEVICES);
}

uint64_t vp_peers_direct(const struct vp_device *device)
{
    return direct[device->facts.ordinal] & vp_used_devices & ~device->bit;
}

uint64_t vp_peers_all(const struct vp_device *device)
{
    return (linked[device->facts.ordinal] | linked_to_all) & vp_used_devices & ~device->bit;
}

/* Peer access ends with a device's last context. */
void vp_peers_end_context(struct vp_context *context)
{
    struct vp_device *device = context->device;
    vp_lock(&device->lock);
    int own = context->alive && context->kind != VP_CONTEXT_GREEN;
    if (vp_context_census(device)->count == own) {
        direct[device->facts.ordinal] = 0;
        VP_EACH_DEVICE (other, VP_ALL_DEVICES)
            direct[other->facts.ordinal] &= ~device->bit;
    }
    vp_unlock(&device->lock);
}
