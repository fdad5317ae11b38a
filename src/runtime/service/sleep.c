/* docs/internals/architecture.md has the steps, and fall_asleep takes them. */
#define VRAMPOOL_BUILDING_LIBRARY
#include "runtime/service/sleep.h"

#include "base/host.h"
#include "runtime/alloc/pending.h"
#include "runtime/pools/offload.h"
#include "runtime/sync/call_gate.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/quiesce.h"
#include "runtime/track/untracked.h"

#include <vrampool.h>

/* Left to the program and other processes. */
#define HOST_MARGIN (64 * VP_MIB)

#define SIZE(bytes) vp_size_label(bytes).text

/* The C++ ABI's atexit, whose entries can be removed. */
int __cxa_atexit(void (*function)(void *), void *argument, void *owner); /* NOLINT: libc's name */
void __cxa_finalize(void *owner);                                        /* NOLINT: likewise */

/* One thread at a time sleeps or wakes. The lock's address also names our exit handler. */
static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_SLEEP);
static bool is_asleep;

/* Once awake, it also removes the exit handler, which libc can only do by calling it. */
static int unlock_with(int status)
{
    if (!is_asleep && !vp_call_gate_is_cancelled())
        __cxa_finalize(&lock);
    vp_unlock(&lock);
    return status;
}

static uint64_t offloadable_devices(void)
{
    uint64_t devices = 0;
    VP_EACH_DEVICE (device, VP_ALL_DEVICES)
        devices |= vp_can_offload(device) ? device->bit : 0;
    return devices;
}

static int say(struct vp_text *report, int status, const char *line)
{
    vp_text_add(report, "%s\n", line);
    return status;
}

static int check_preconditions(struct vp_text *report)
{
    char path[256];
    if (vp_host_has_pinning_device(path, sizeof path)) {
        vp_text_add(report, "RDMA may hold the device's pages: the process has %s open\n", path);
        return VRAMPOOL_REFUSED;
    }
    uint64_t needed = 0, room = vp_excess(vp_host_room(), HOST_MARGIN + VP_BOUNCE_BYTES);
    VP_EACH_DEVICE (device, offloadable_devices()) {
        needed += vp_offload_bytes(device);
        if (vp_offload_has_exported_block(device))
            return say(report, VRAMPOOL_REFUSED,
                       "RDMA may hold the device's pages: a block was exported for another device");
    }
    if (needed <= room)
        return VRAMPOOL_OK;
    vp_text_add(report, "the host has too little memory: %s is needed, and it can spare %s\n",
                SIZE(needed), SIZE(room));
    return VRAMPOOL_NO_MEMORY;
}

static int explain(struct vp_device *device, enum vp_move move, struct vp_text *report)
{
    size_t free_bytes = 0, total;
    struct vp_size_label needed = vp_size_label(vp_offload_bytes(device));
    vp_text_add(report, "device %d: ", device->facts.ordinal);
    if (move == VP_MOVE_LACKS_HOST_MEMORY)
        vp_text_add(report, "the host refused the memory for moving %s\n", needed.text);
    else if (move == VP_MOVE_LACKS_DEVICE_MEMORY &&
             vp_device_ask_memory(device, &free_bytes, &total))
        vp_text_add(report, "too little memory: %s is needed, and %s is free\n", needed.text,
                    SIZE(free_bytes));
    else
        vp_text_add(report, "a driver call failed while %s was being moved\n", needed.text);
    return move == VP_MOVE_FAILED ? VRAMPOOL_BUSY : VRAMPOOL_NO_MEMORY;
}

static int save_all(struct vp_text *report)
{
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        vp_reclaim(device, (struct vp_demand){VP_IDLE_OURS | VP_IDLE_DRIVER_POOLS, VP_ALL_BYTES,
                                              .may_wait = true});
        vp_reclaim_await(device);
    }
    int status = check_preconditions(report);
    VP_EACH_DEVICE (device, offloadable_devices()) {
        if (status != VRAMPOOL_OK)
            break;
        /* A pending block would later clear unmapped memory, and change which pages were saved. */
        enum vp_move move = vp_has_pending(device) ? VP_MOVE_FAILED : vp_offload_save(device);
        status = move == VP_MOVED ? status : explain(device, move, report);
    }
    return status;
}

static void tell_what_stayed(struct vp_device *device, struct vp_text *report)
{
    struct vp_gauges gauges = vp_device_gauges(device);
    vp_lock(&device->lock);
    struct vp_untracked untracked = vp_untracked_of(device);
    vp_unlock(&device->lock);
    vp_text_add(report, "device %d: moved %s to the host; %s stays that is not the pool's",
                device->facts.ordinal, SIZE(gauges.offloaded), SIZE(gauges.owned - gauges.cached));
    if (gauges.cached)
        vp_text_add(report, ", %s that the driver would not take back", SIZE(gauges.cached));
    if (untracked.bytes != VP_UNMEASURED && untracked.of_process)
        vp_text_add(report, ", and %s of contexts and code\n", SIZE(untracked.bytes));
    else
        vp_text_add(report, ", and so do contexts and code\n");
}

static int fall_asleep(int64_t timeout_ns, struct vp_text *report)
{
    int status = check_preconditions(report);
    if (status != VRAMPOOL_OK)
        return status;
    enum vp_quiet quiet = vp_captures ? VP_QUIET_CAPTURING : vp_quiesce(timeout_ns);
    if (quiet == VP_QUIET_CAPTURING)
        return say(report, VRAMPOOL_BUSY, "a stream capture is under way");
    if (quiet == VP_QUIET_BUSY)
        return say(report, VRAMPOOL_BUSY, "running work did not end in time");
    if (quiet == VP_QUIET_BROKEN)
        return say(report, VRAMPOOL_REFUSED, "a context of the program's has failed");

    status = save_all(report);
    is_asleep = status == VRAMPOOL_OK;
    if (!is_asleep) {
        VP_EACH_DEVICE (device, offloadable_devices())
            vp_offload_end(device);
        vp_call_gate_open();
        return say(report, status, "still awake, and nothing is lost");
    }
    VP_EACH_DEVICE (device, offloadable_devices())
        vp_offload_release(device);
    VP_EACH_DEVICE (device, VP_ALL_DEVICES)
        tell_what_stayed(device, report);
    return status;
}

/* All devices or none, so that a wake that fails keeps no memory from others. */
static int wake_up(struct vp_text *report)
{
    enum vp_move move = VP_MOVED;
    struct vp_device *failed = NULL;
    VP_EACH_DEVICE (device, offloadable_devices()) {
        if (!failed && (move = vp_offload_load(device)) != VP_MOVED)
            failed = device;
    }
    if (failed) {
        VP_EACH_DEVICE (device, offloadable_devices())
            vp_offload_release(device);
        return say(report, explain(failed, move, report),
                   "still asleep, and nothing is lost; try again");
    }
    VP_EACH_DEVICE (device, offloadable_devices()) {
        vp_text_add(report, "device %d: brought %s back\n", device->facts.ordinal,
                    SIZE(vp_device_gauges(device).offloaded));
        vp_offload_end(device);
    }
    is_asleep = false;
    vp_call_gate_open();
    return VRAMPOOL_OK;
}

/* As the newest exit handler it runs before the program's, whose calls would wait for ever. */
static void wake_for_exit(void *unused)
{
    (void)unused;
    /* With the lock held, this is only unlock_with removing the handler. */
    if (vp_locks_held || !vp_process_is_original())
        return;
    char unread[1];
    struct vp_text report = vp_text_over(unread, sizeof unread);
    vp_call_gate_cancel();
    vp_hook_depth++;
    vp_lock(&lock);
    if (is_asleep && wake_up(&report) != VRAMPOOL_OK) {
        vp_say("warning: the program exits asleep, and its device memory cannot be brought back");
        vp_reuse_disable("the program exits asleep");
        vp_call_gate_open();
    }
    vp_unlock(&lock);
    vp_hook_depth--;
}

int vp_sleep(int64_t timeout_ns, struct vp_text *report)
{
    if (!vp_call_gate_is_used())
        return say(report, VRAMPOOL_REFUSED,
                   "only the vmm pool can sleep; start the program with VRAMPOOL_POOL=vmm");
    if (vp_hooks_may_be_bypassed)
        return say(report, VRAMPOOL_REFUSED,
                   "a library opened with RTLD_DEEPBIND or dlmopen could use the memory meanwhile");
    if (!offloadable_devices())
        return say(report, VRAMPOOL_REFUSED, "only the vmm pool can sleep, and no device has one");
    vp_lock(&lock);
    if (vp_call_gate_is_cancelled() || vp_exiting)
        return unlock_with(say(report, VRAMPOOL_REFUSED, "the process is exiting"));
    if (is_asleep)
        return unlock_with(say(report, VRAMPOOL_OK, "already asleep"));
    if (__cxa_atexit(wake_for_exit, NULL, &lock) != 0)
        return unlock_with(say(report, VRAMPOOL_NO_MEMORY, "the host has too little memory"));
    return unlock_with(fall_asleep(timeout_ns, report));
}

int vp_wake(struct vp_text *report)
{
    vp_lock(&lock);
    if (is_asleep && vp_call_gate_is_cancelled())
        return unlock_with(say(report, VRAMPOOL_REFUSED, "the process is exiting"));
    return unlock_with(is_asleep ? wake_up(report) : say(report, VRAMPOOL_OK, "already awake"));
}
