#include "runtime/core/device.h"

#include "base/ranges.h"

#include <stdlib.h>

int vp_driver_version;
atomic_uint_fast64_t vp_used_devices;

static struct vp_device *devices[VP_MOST_DEVICES];

struct vp_device *vp_device_find(CUdevice ordinal)
{
    return vp_used_devices & vp_device_bit(ordinal) ? devices[ordinal] : NULL;
}

struct vp_device *vp_device_next(uint64_t set, const struct vp_device *after)
{
    set &= vp_used_devices & (after ? -(after->bit << 1) : VP_ALL_DEVICES);
    return set ? devices[__builtin_ctzll(set)] : NULL;
}

int vp_device_attribute(CUdevice ordinal, CUdevice_attribute which)
{
    int value;
    return vp_driver.cuDeviceGetAttribute(&value, which, ordinal) == CUDA_SUCCESS ? value : 0;
}

static void read_uuid(struct vp_device_facts *facts)
{
    CUuuid own, whole_card;
    if (vp_driver.cuDeviceGetUuid_v2(&own, facts->ordinal) != CUDA_SUCCESS)
        return;
    bool is_mig = vp_driver.cuDeviceGetUuid(&whole_card, facts->ordinal) == CUDA_SUCCESS &&
                  memcmp(&own, &whole_card, sizeof own) != 0;
    struct vp_text text = vp_text_over(facts->uuid, sizeof facts->uuid);
    vp_text_add(&text, "%s", is_mig ? "MIG" : "GPU");
    for (int at = 0; at < 16; at++) {
        bool starts_group = at == 0 || (at >= 4 && at <= 10 && at % 2 == 0);
        vp_text_add(&text, "%s%02x", starts_group ? "-" : "", (unsigned char)own.bytes[at]);
    }
}

static void read_facts(CUdevice ordinal, struct vp_device_facts *facts)
{
    size_t total;
    facts->ordinal = ordinal;
    if (vp_driver.cuDeviceGetName(facts->name, sizeof facts->name - 1, ordinal) != CUDA_SUCCESS)
        facts->name[0] = '\0';
    if (vp_driver.cuDeviceTotalMem_v2(&total, ordinal) == CUDA_SUCCESS)
        facts->total_bytes = total;
    facts->limit_bytes = vp_limits_bytes(&vp_settings.limits, ordinal, facts->total_bytes);
    read_uuid(facts);
    facts->major = vp_device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    facts->minor = vp_device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    facts->vmm =
        vp_device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
    facts->mps = vp_device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
    facts->simulated = vp_driver_is_simulated();
}

static void observe(struct vp_account *account, const struct vp_change *change)
{
    struct vp_device *device = VP_CONTAINER(account, struct vp_device, account);
    if (change->before.owned != change->after.owned)
        device->generation++;
    if (vp_tracing)
        vp_trace_change(device->facts.ordinal, change);
    VP_NOTIFY(vp_on_ledger_change, device, change);
}

/* Threads may race to read the facts, since no lock is held across the driver. One wins. */
static struct vp_device *add(CUdevice ordinal)
{
    static struct vp_lock setup = VP_LOCK_INIT(VP_RANK_SETUP);
    struct vp_device *device = calloc(1, sizeof *device);
    if (!device) {
        vp_reuse_disable_for_no_memory();
        return NULL;
    }
    int version = 0;
    vp_driver.cuDriverGetVersion(&version);
    read_facts(ordinal, &device->facts);
    device->bit = vp_device_bit(ordinal);
    device->lock = (struct vp_lock)VP_LOCK_INIT(VP_RANK_DEVICE);
    device->account.observe = observe;

    vp_lock(&setup);
    bool is_first = !vp_used_devices;
    if (is_first)
        vp_driver_version = version;
    if (devices[ordinal]) {
        free(device);
    } else {
        devices[ordinal] = device;
        VP_NOTIFY(vp_on_device_added, device);
    }
    vp_unlock(&setup);

    if (is_first)
        VP_NOTIFY(vp_on_first_device, devices[ordinal]);
    return devices[ordinal];
}

struct vp_device *vp_device_use(CUdevice ordinal)
{
    int count;
    struct vp_device *device = vp_device_find(ordinal);
    if (device || vp_driver.cuDeviceGetCount(&count) != CUDA_SUCCESS || ordinal < 0 ||
        ordinal >= count)
        return device;
    vp_process_note_driver_started();
    if (ordinal < VP_MOST_DEVICES)
        return add(ordinal);
    VP_WARN_ONCE("only the first %d devices are watched", VP_MOST_DEVICES);
    vp_reuse_disable("a device is beyond those that we can watch");
    return NULL;
}

void vp_device_book(struct vp_device *device, const struct vp_change *change)
{
    vp_lock(&device->lock);
    vp_account_apply(&device->account, change);
    vp_unlock(&device->lock);
}

struct vp_gauges vp_device_gauges(struct vp_device *device)
{
    vp_lock(&device->lock);
    struct vp_gauges gauges = device->account.gauges;
    vp_unlock(&device->lock);
    return gauges;
}
