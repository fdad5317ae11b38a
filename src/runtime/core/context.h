/* Our record of a CUDA context. Records are reused but never freed, so that they can be found
 * without a lock. We never create or retain a context. */
#ifndef VP_RUNTIME_CORE_CONTEXT_H
#define VP_RUNTIME_CORE_CONTEXT_H

#include "driver/driver.h"

#include <stdatomic.h>
#include <stdint.h>

#define VP_SPARE_FENCES 16
#define VP_KNOWN_KERNEL_BITS 12

enum vp_context_kind {
    VP_CONTEXT_PRIMARY,
    VP_CONTEXT_CREATED,
    VP_CONTEXT_GREEN,   /* a view of the primary, which holds its memory and counts its work */
    VP_CONTEXT_FOREIGN, /* made out of our sight, so it may end so too: we put nothing in it */
};

/* What has been submitted, and how much of it is known to have ended. */
struct vp_activity {
    atomic_uint_fast64_t begun;    /* submitting calls */
    atomic_uint_fast64_t returned; /* of those, but for the next */
    atomic_uint_fast64_t launched; /* by the short way, and with success */
    atomic_uint_fast64_t drained;  /* the work of this many has ended */
    atomic_bool probing;           /* its holder owns the next two */
    CUevent probe;
    uint64_t probe_mark;
};

struct vp_timed_span;
struct vp_allocation;

/* The lists are under the device's lock. The anchor belongs to whoever collects. */
struct vp_timer {
    struct vp_timed_span *pending;
    struct vp_timed_span *spare;
    int spans;
    CUevent anchor, next_anchor;
    int64_t anchor_time, next_anchor_time; /* 0 while there is none */
};

/* Streams of our own, which block no other. */
enum vp_side {
    VP_STREAM_FREE_RUNNING, /* never waits for the program's work */
    VP_STREAM_FENCED,
    VP_SIDES
};

struct vp_context {
    _Atomic(const void *) known_kernels[1 << VP_KNOWN_KERNEL_BITS]; /* see quick_launch.h */
    struct vp_device *device;
    enum vp_context_kind kind;
    _Atomic(struct vp_context *) next;
    _Atomic(CUcontext) handle;
    _Atomic(CUgreenCtx) green;
    atomic_bool alive;
    atomic_bool changing; /* a thread is inside a call that takes or drops a reference */
    atomic_bool closing;  /* and that call may end it */
    atomic_int pins;
    atomic_int references;           /* the program's, as far as we saw */
    atomic_bool reaping;             /* its holder alone takes blocks off `pending` */
    atomic_uint_fast64_t code_epoch; /* differs whenever a kernel's handle may mean new code */
    atomic_bool syncs_memops;        /* by our waits, on a driver without CU_CTX_SYNC_MEMOPS */
    struct vp_activity activity;

    /* Under the device's lock. The driver's objects die with the context. */
    uint64_t generation;
    uint64_t code_bytes;
    struct vp_allocation *pending; /* oldest first */
    CUstream side_streams[VP_SIDES];
    CUevent spare_fences[VP_SPARE_FENCES];
    int spare_fence_count;
    struct vp_timer timer;
};

/* These return NULL when there is no such living context. */
struct vp_context *vp_context_find(CUcontext handle);
struct vp_context *vp_context_find_green(CUgreenCtx green);
struct vp_context *vp_context_current(void);
struct vp_context *vp_context_of_stream(CUstream stream);

/* The last that this thread looked for, living or not; or NULL. */
struct vp_context *vp_context_recent(void);

/* The primary for a green context, else the context itself. */
struct vp_context *vp_context_root(struct vp_context *context);

/* After the driver has made or retained one. A primary's handle may be unknown. */
struct vp_context *vp_context_add(CUdevice ordinal, enum vp_context_kind kind, CUcontext handle);

void vp_context_renew_code_epoch(struct vp_context *context);

/* A pinned context does not end. Everything of ours that touches one holds a pin. */
bool vp_context_get(struct vp_context *context);
void vp_context_put(struct vp_context *context);

/* Our own calls go between enter and leave: the context is current, and no capture minds them. */
struct vp_guard {
    bool pushed;
    CUstreamCaptureMode mode;
};
bool vp_guard_enter(struct vp_context *context, struct vp_guard *guard);
void vp_guard_leave(struct vp_guard *guard);

/* For a context that is being visited. NULL if it cannot be made. */
CUstream vp_context_stream(struct vp_context *context, enum vp_side side);

#endif
