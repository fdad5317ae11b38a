/* All that we keep for one device. A record is made on first use and never freed. */
#ifndef VP_RUNTIME_CORE_DEVICE_H
#define VP_RUNTIME_CORE_DEVICE_H

#include "base/clock.h"
#include "base/lock.h"
#include "base/table.h"
#include "ledger/blocks.h"
#include "pool/cache.h"
#include "runtime/core/context.h"
#include "stats/records.h"
#include "trace/writer.h"

/* A set of devices is a mask of their ordinals. */
#define VP_MOST_DEVICES 64
#define VP_ALL_DEVICES UINT64_MAX

#define VP_GREEN_DRIVER 12040
#define VP_FENCE_DRIVER 12050 /* the first with cuCtxRecordEvent */

/* What a pool of the driver's, or a device's graphs, have reserved. See driver_pools.h. */
struct vp_reserve {
    atomic_uint_fast64_t questions; /* put to the driver; the rest is under the device's lock */
    uint64_t booked_question;
    uint64_t bytes, used;
    uint64_t claimed; /* admitted under the limit, and not yet in the ledger */
};

struct vp_arena;

#define VP_LONE_FENCES 16

/* See lone_fence.h. */
struct vp_lone_fence {
    struct vp_context *owner;
    CUevent event;
    atomic_bool is_recording; /* which a capture must not overlap */
    bool was_recorded;
};

/* See tensors.h. */
enum vp_tensor_source {
    VP_TENSORS_UNSEEN,
    VP_TENSORS_REPORTED,    /* by PyTorch's caching allocator */
    VP_TENSORS_FROM_DRIVER, /* under cudaMallocAsync, or with caching off */
    VP_TENSORS_GIVEN_UP
};

struct vp_device {
    struct vp_device_facts facts;
    uint64_t bit;
    struct vp_arena *arena;    /* only under VRAMPOOL_POOL=vmm */
    struct vp_context primary; /* heads the list of its contexts */

    atomic_int fencers;                         /* threads inside the capture gate */
    atomic_int holds;                           /* submissions wait while this is not 0 */
    atomic_uint_fast64_t accessors, neighbours; /* see peers.h */
    atomic_uint_fast64_t operations, captured, untimed;
    atomic_int calls_in_flight;      /* see untracked.h */
    atomic_uint_fast64_t generation; /* likewise */
    atomic_int pending_blocks;       /* see deferred.h */

    struct vp_lock lock; /* for all below */
    int context_count;   /* living ones, green ones aside */
    int foreign_count;
    unsigned taken_lone_fences; /* a bit each */
    struct vp_lone_fence lone_fences[VP_LONE_FENCES];
    uint64_t counted_launches;            /* see quick_launch.h */
    const char *obstacle, *past_obstacle; /* of its own; see reuse.h */
    uint64_t returning_bytes;             /* out of the ledger, and not yet back with the driver */
    uint64_t leaving_bytes;               /* the same, inside a call of the program's */
    uint64_t claimed_bytes;               /* as a reserve's, for all other memory */
    uint64_t room_bytes;                  /* the most that we could own, when last asked */
    int64_t room_asked_at;
    struct vp_reserve graphs;
    struct vp_untracked untracked;
    uint64_t unexplained_bytes; /* untracked and not code, at the last reading */
    bool contexts_changed;      /* since then */
    enum vp_tensor_source tensor_source;
    bool has_ordered_tensors;
    struct vp_account account;
    struct vp_blocks blocks;
    struct vp_cache cache;
    struct vp_meter meter;
};

/* Valid once any device is in use. */
extern int vp_driver_version;

extern atomic_uint_fast64_t vp_used_devices;

/* NULL for an ordinal that the driver does not know. The first use starts the log. */
struct vp_device *vp_device_use(CUdevice ordinal);

/* NULL unless it is in use. */
struct vp_device *vp_device_find(CUdevice ordinal);

/* The first used device in the set whose ordinal is higher than that of `after`, if given. */
struct vp_device *vp_device_next(uint64_t set, const struct vp_device *after);

/* 0 if the driver does not know it. */
int vp_device_attribute(CUdevice ordinal, CUdevice_attribute which);

/* Under its lock: the cached bytes that could go back, once pending frees have ended. */
uint64_t vp_device_idle_bytes(const struct vp_device *device);

/* Who is calling, for the trace; NULL without one, or without a device. Hold no lock. */
struct vp_site *vp_call_site_on(const struct vp_device *device, enum vp_kind kind);

/* Takes the device's lock. */
void vp_device_book(struct vp_device *device, const struct vp_change *change);

/* The driver's own cuMemGetInfo, in any context of the device that can be visited. */
bool vp_device_ask_memory(struct vp_device *device, size_t *free_bytes, size_t *total_bytes);

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare a variable */
#define VP_EACH_DEVICE(device, set)                                                                \
    for (struct vp_device *device = vp_device_next(set, NULL); device;                             \
         device = vp_device_next(set, device))

#define VP_EACH_CONTEXT(context, device)                                                           \
    for (struct vp_context *context = &(device)->primary; context; context = context->next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline uint64_t vp_device_bit(int ordinal)
{
    return ordinal >= 0 && ordinal < VP_MOST_DEVICES ? UINT64_C(1) << ordinal : 0;
}

/* One turn of a wait for another thread. */
static inline void vp_pause(void)
{
    vp_clock_sleep(20 * VP_US);
}

#endif
