/* The hooks on PyTorch. Its libraries call these functions through the PLT, so they bind to ours.
 * Each is always forwarded, and none takes the GIL or a lock of the loader's. */
#include "driver/definitions.h"
#include "preload/pytorch_names.h"
#include "runtime/core/process.h"
#include "runtime/core/training.h"
#include "runtime/service/oom.h"
#include "runtime/track/tensors.h"
#include "stack/room.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default"), used))
#define CUDA_DEVICE_TYPE 1

struct c10_device {
    int8_t type, index;
};

struct original {
    const char *symbol, *library;
    _Atomic(void *) address;
};

static void *address_of(struct original *original)
{
    void *address = atomic_load_explicit(&original->address, memory_order_relaxed);
    if (address)
        return address;
    address = vp_definition_after_ours(original->symbol, original->library);
    atomic_store_explicit(&original->address, address, memory_order_relaxed);
    if (!address) { /* without us, the loader would have ended the program for the same reason */
        vp_say("no loaded library defines %s", original->symbol);
        abort();
    }
    return address;
}

static bool is_watched(void)
{
    return vp_process_page->is_watched && vp_settings.tensors;
}

/* Events of the CPU come from the profiler and from loaders' workers. They must start nothing. */
static struct vp_device *device_of(struct c10_device device)
{
    return device.type == CUDA_DEVICE_TYPE && is_watched() ? vp_device_find(device.index) : NULL;
}

static void record(void (*note)(void *), void *argument)
{
    int saved_errno = errno;
    if (vp_has_room())
        note(argument);
    else
        vp_with_room(note, argument);
    errno = saved_errno;
}

struct report {
    struct vp_device *device;
    void *address;
    int64_t bytes;
    size_t allocated, reserved;
};

static void note_usage(void *argument)
{
    const struct report *report = argument;
    if (report->bytes > 0)
        vp_oom_note_served();
    vp_tensors_note(report->device, (uintptr_t)report->address, report->bytes, report->allocated,
                    report->reserved);
}

static void note_error(void *argument)
{
    const struct report *report = argument;
    uint64_t bytes = (uint64_t)report->bytes;
    struct vp_site *site =
        vp_tensors_note_error(report->device, bytes, report->allocated, report->reserved);
    vp_oom_framework_error(report->device, site, bytes);
}

static void note_saved_state(void *argument)
{
    (void)argument;
    vp_training_note_saved_state();
}

static void note_step(void *argument)
{
    (void)argument;
    vp_training_note_step();
}

typedef void report_usage_fn(void *, int64_t, size_t, size_t, struct c10_device);
EXPORTED report_usage_fn vp_hook_report_usage;
__asm__(".symver vp_hook_report_usage, " VP_REPORT_USAGE "@VRAMPOOL_HOOKS");

void vp_hook_report_usage(void *address, int64_t bytes, size_t allocated, size_t reserved,
                          struct c10_device where)
{
    static struct original original = {VP_REPORT_USAGE, "libc10.", NULL};
    struct vp_device *device = device_of(where);
    if (device)
        record(note_usage, &(struct report){device, address, bytes, allocated, reserved});
    ((report_usage_fn *)address_of(&original))(address, bytes, allocated, reserved, where);
}

typedef void report_error_fn(int64_t, size_t, size_t, struct c10_device);
EXPORTED report_error_fn vp_hook_report_error;
__asm__(".symver vp_hook_report_error, " VP_REPORT_ERROR "@VRAMPOOL_HOOKS");

void vp_hook_report_error(int64_t bytes, size_t allocated, size_t reserved, struct c10_device where)
{
    static struct original original = {VP_REPORT_ERROR, "libc10.", NULL};
    struct vp_device *device = device_of(where);
    if (device)
        record(note_error, &(struct report){device, NULL, bytes, allocated, reserved});
    ((report_error_fn *)address_of(&original))(bytes, allocated, reserved, where);
}

/* The autograd engine saves the caller's thread-local state before each backward pass. That is our
 * one chance to see the user's line, since the pass runs on other threads. */
typedef void save_state_fn(void *);
EXPORTED save_state_fn vp_hook_save_state;
__asm__(".symver vp_hook_save_state, " VP_SAVE_STATE "@VRAMPOOL_HOOKS");

void vp_hook_save_state(void *state)
{
    static struct original original = {VP_SAVE_STATE, "libtorch_cpu.", NULL};
    if (is_watched() && vp_used_devices)
        record(note_saved_state, NULL);
    ((save_state_fn *)address_of(&original))(state);
}

/* For the stubs in pytorch_stubs.S, which then jump to what this returns. The first word of a
 * std::string points to its text in both of libstdc++'s ABIs. */
__attribute__((used)) void *vp_route_range(const char *const *name, unsigned variant);

void *vp_route_range(const char *const *name, unsigned variant)
{
    static const char step[] = "Optimizer.step#";
#define ORIGINAL(index, symbol) {#symbol, "libtorch_cpu.", NULL},
    static struct original originals[] = {VP_ENTER_RANGE_VARIANTS(ORIGINAL)};
    if (is_watched() && vp_used_devices && strncmp(*name, step, sizeof step - 1) == 0)
        record(note_step, NULL);
    return address_of(&originals[variant]);
}
