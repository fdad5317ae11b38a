/* Our record of a CUDA context. We never create or retain one. Records are reused but never freed,
 * so that they can be found without a lock. Other modules keep their own state for a context in
 * arrays, by its index, and reset it when they hear of its end. */
#ifndef VP_RUNTIME_CORE_CONTEXT_H
#define VP_RUNTIME_CORE_CONTEXT_H

#include "runtime/core/device.h"

#define VP_MOST_CONTEXTS 1024

enum vp_context_kind {
    VP_CONTEXT_PRIMARY,
    VP_CONTEXT_CREATED,
    VP_CONTEXT_GREEN,   /* a view of the primary, which holds its memory and counts its work */
    VP_CONTEXT_FOREIGN, /* made out of our sight, so it may end so too: we put nothing in it */
};

/* Streams of our own, which block no other. */
enum vp_own_stream {
    VP_STREAM_FREE_RUNNING, /* never waits for the program's work */
    VP_STREAM_FENCED,
    VP_OWN_STREAMS
};

struct VP_OWN_CACHE_LINE vp_context {
    struct vp_device *device;
    enum vp_context_kind kind;
    int index;
    _Atomic(struct vp_context *) next; /* on its device */
    _Atomic(CUcontext) handle;
    _Atomic(CUgreenCtx) green;
    atomic_bool alive;
    atomic_bool closing; /* a thread is inside a call that may end it */

    /* Set once the listeners have heard of its start. The next two are valid from then on. */
    atomic_bool is_ready;
    unsigned long long id; /* a reset changes it, though the handle stays */
    CUstream streams[VP_OWN_STREAMS];

    struct vp_lock lifecycle; /* see context_end.h */
    atomic_int references;    /* the program's, as far as we saw */

    /* Under the device's lock. */
    bool is_started;
    int users;
    uint64_t generation; /* grows at each end */
};

/* Living ones of every kind, on all devices. */
extern atomic_int vp_living_contexts;

/* The record exists whether or not the context does. It heads the list of the device's. */
struct vp_context *vp_primary_context(const struct vp_device *device);

/* NOLINTBEGIN(bugprone-macro-parentheses): this declares a variable */
#define VP_EACH_CONTEXT(context, device)                                                           \
    for (struct vp_context *context = vp_primary_context(device); context; context = context->next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* These return NULL when there is no such living context. */
struct vp_context *vp_context_find(CUcontext handle);
struct vp_context *vp_context_find_green(CUgreenCtx green);
struct vp_context *vp_context_current(void);
struct vp_context *vp_context_of_stream(CUstream stream);

/* The device of the last context that this thread looked for, or NULL. */
struct vp_device *vp_recent_device(void);

/* The primary for a green context, else the context itself. */
struct vp_context *vp_context_root(struct vp_context *context);

/* After the driver has made or retained one. A primary's handle may be unknown. */
struct vp_context *vp_context_add(CUdevice ordinal, enum vp_context_kind kind, CUcontext handle);

/* Under the device's lock, as the last step of its end. */
void vp_context_remove(struct vp_context *context);

/* It takes the device's lock. */
uint64_t vp_context_generation(const struct vp_context *context);

/* What a device's contexts amount to. It is under the device's lock. */
struct VP_OWN_CACHE_LINE vp_context_census {
    int count; /* green ones aside */
    int foreign_count;
    uint64_t changes;
    const char *disable_reason, *past_disable_reason; /* why they rule out reuse, if they do */
};
const struct vp_context_census *vp_context_census(const struct vp_device *device);

vp_device_listener vp_contexts_add_device;

#endif
