#include "runtime/core/call_site.h"

#include "base/caches.h"
#include "runtime/core/training.h"

#define FRAMES_TO_THE_CALLER 16

struct vp_site *vp_call_site_on(const struct vp_device *device, enum vp_kind kind)
{
    if (!device || !vp_tracing)
        return NULL;
    struct vp_pass pass = vp_training_poll(true);
    return vp_settings.trace == VP_TRACE_STACKS
               ? vp_site_under(device->facts.ordinal, kind, VP_MOST_FRAMES, pass.caller)
               : vp_site_without_stack(device->facts.ordinal, kind);
}

void *const *vp_caller_frames(const struct vp_site *site, void **room, size_t *count)
{
    bool has_frames = site && site->native_count;
    *count = has_frames ? site->native_count : vp_native_capture(room, *count);
    return has_frames ? site->frames : room;
}

const struct vp_native_frame *vp_caller_of_cuda(const struct vp_site *site)
{
    void *room[FRAMES_TO_THE_CALLER];
    size_t count = FRAMES_TO_THE_CALLER;
    void *const *frames = vp_caller_frames(site, room, &count);
    for (size_t at = 0; at < count; at++) {
        const struct vp_native_frame *frame = frames[at];
        if (frame->module && !vp_module_is_cudas(frame->module->path))
            return frame;
    }
    return NULL;
}
