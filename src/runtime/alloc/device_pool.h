/* The pool that stands behind a device's cuMemAlloc, and when it may be used. It serves only while
 * the device has one context, so all of its blocks belong to that one. */
#ifndef VP_RUNTIME_ALLOC_DEVICE_POOL_H
#define VP_RUNTIME_ALLOC_DEVICE_POOL_H

#include "pool/pool.h"
#include "runtime/alloc/reclaim.h"
#include "runtime/core/guard.h"

/* No allocation holds this address. Asked about it, the driver says what it would say of a block
 * that we only pretend to have freed. */
#define VP_NOWHERE ((CUdeviceptr)512)

/* The functions down to the next such comment need the device's lock. */

/* NULL if the device has none. */
struct vp_pool *vp_pool_of(const struct vp_device *device);

/* The same, if it may serve this context now. Its blocks are that context's from then on. */
struct vp_pool *vp_pool_for(struct vp_context *context);

/* NULL, or what rules out reuse on this device. A capture only pauses it, and is not named. */
const char *vp_pool_off_reason(const struct vp_device *device);

/* The cached bytes that could be released, once pending frees have ended. */
uint64_t vp_idle_bytes(const struct vp_device *device);

/* If not, reclaiming its surplus would do nothing. `now` is from the coarse clock. */
bool vp_pool_may_have_surplus(const struct vp_device *device, int64_t now);

/* The rest take the locks that they need. */

/* `off_reason`, or NULL, rules out reuse on this device for good. It must outlive the process. */
void vp_pool_install(struct vp_device *device, struct vp_pool *pool, const char *off_reason);

/* For a program that is about to make all streams of one of the device's contexts wait for an
 * event. Ours are among them, so that releasing a block there would be a new wait. */
void vp_pool_note_context_wait(struct vp_device *device);

/* Around calls of the pool's that use its backend. Locking takes the device's lock, and before it
 * the backend's if the pool suballocates. It also enters the pool's context where it can. */
struct vp_pool_scope {
    struct vp_context *context; /* or NULL */
    struct vp_guard guard;
    bool has_guard, is_serial;
};
void vp_pool_lock(struct vp_device *device, struct vp_pool_scope *scope);
void vp_pool_unlock(struct vp_device *device, struct vp_pool_scope *scope);

/* For the backend: whose request this thread is growing a pool for, or NULL. */
extern VP_THREAD_LOCAL struct vp_site *vp_growth_site;

/* Whether a request of this size might fit if all our idle memory were released. */
bool vp_reclaim_could_make_room(struct vp_device *device, uint64_t bytes);

/* Whether the address lies in what any pool has reserved, in a block or not. */
bool vp_pools_contain(CUdeviceptr address);

/* For a call that would find our mappings where the program has none. */
static inline CUdeviceptr vp_pools_hide(CUdeviceptr address)
{
    return vp_pools_contain(address) ? VP_NOWHERE : address;
}

bool vp_pool_reclaim(struct vp_device *device, const struct vp_demand *demand);
vp_device_listener vp_pool_add_device;
vp_context_listener vp_pool_end_context;

#endif
