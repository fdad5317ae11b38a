#include "runtime/core/device.h"

#include "runtime/alloc/limit.h"
#include "runtime/core/errors.h"
#include "runtime/core/process.h"
#include "runtime/core/training.h"
#include "runtime/pools/arena.h"
#include "runtime/service/session.h"
#include "runtime/track/tensors.h"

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
    if (change->before.owned > change->after.owned || change->cause == VP_CAUSE_DRIVER_ALLOC)
        vp_limit_observe(device, change);
    if (vp_tracing)
        vp_trace_change(device->facts.ordinal, change);
    vp_tensors_observe(device, change);
}

static struct vp_device *new_device(CUdevice ordinal)
{
    struct vp_device *device = calloc(1, sizeof *device);
    if (!device)
        return NULL;
    read_facts(ordinal, &device->facts);
    device->bit = vp_device_bit(ordinal);
    device->primary.device = device;
    device->lock = (struct vp_lock)VP_LOCK_INIT(VP_RANK_DEVICE);
    device->room_bytes = vp_min(device->facts.total_bytes, device->facts.limit_bytes);
    device->untracked = (struct vp_untracked){VP_UNMEASURED, VP_UNMEASURED, VP_UNMEASURED, false};
    device->account.observe = observe;
    vp_blocks_start(&device->blocks, &device->account);
    device->cache.most_idle = vp_settings.cache_bytes;
    device->cache.decay = vp_settings.decay_ns;
    device->arena = vp_arena_new(device);
    vp_reuse_reconsider(device);
    return device;
}

/* Threads may race to make a record, since no lock is held across the driver. One wins. */
static struct vp_device *publish(struct vp_device *device)
{
    static struct vp_lock setup = VP_LOCK_INIT(VP_RANK_SETUP);
    int version = 0;
    CUdevice ordinal = device->facts.ordinal;
    vp_driver.cuDriverGetVersion(&version);

    vp_lock(&setup);
    bool is_first = !vp_used_devices;
    if (is_first) {
        vp_driver_version = version;
        vp_session_open();
    }
    if (devices[ordinal]) {
        free(device->arena);
        free(device);
    } else {
        vp_meter_start(&device->meter, is_first ? vp_session_origin : vp_clock_now());
        device->account.observes_all = vp_tracing;
        devices[ordinal] = device;
        vp_session_add_device(device);
    }
    vp_unlock(&setup);

    if (is_first)
        vp_session_start_workers();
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
    if (ordinal >= VP_MOST_DEVICES) {
        VP_WARN_ONCE("only the first %d devices are watched", VP_MOST_DEVICES);
        vp_reuse_disable("a device is beyond those that we can watch");
        return NULL;
    }
    device = new_device(ordinal);
    if (!device) {
        vp_reuse_disable_for_no_memory();
        return NULL;
    }
    return publish(device);
}

struct vp_site *vp_call_site_on(const struct vp_device *device, enum vp_kind kind)
{
    if (!device || !vp_tracing)
        return NULL;
    struct vp_pass pass = vp_training_poll(true);
    return vp_settings.trace == VP_TRACE_STACKS
               ? vp_site_under(device->facts.ordinal, kind, VP_MOST_FRAMES, pass.caller)
               : vp_site_without_stack(device->facts.ordinal, kind);
}

uint64_t vp_device_idle_bytes(const struct vp_device *device)
{
    return vp_excess(device->account.gauges.cached, vp_arena_trapped_bytes(device->arena));
}

void vp_device_book(struct vp_device *device, const struct vp_change *change)
{
    vp_lock(&device->lock);
    vp_account_apply(&device->account, change);
    vp_unlock(&device->lock);
}

bool vp_device_ask_memory(struct vp_device *device, size_t *free_bytes, size_t *total_bytes)
{
    VP_EACH_CONTEXT (context, device) {
        struct vp_guard guard;
        if (!vp_context_get(context))
            continue;
        bool answered = vp_guard_enter(context, &guard);
        if (answered) {
            answered = vp_driver.cuMemGetInfo_v2(free_bytes, total_bytes) == CUDA_SUCCESS;
            vp_guard_leave(&guard);
        }
        vp_context_put(context);
        return answered;
    }
    return false;
}
