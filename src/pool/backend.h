/* What a pool may ask of the driver. A call that fails has no effect. */
#ifndef VP_POOL_BACKEND_H
#define VP_POOL_BACKEND_H

#include <stdbool.h>
#include <stdint.h>

enum vp_pool_status {
    VP_POOL_OK,
    VP_POOL_NO_MEMORY,
    VP_POOL_FAILED
};

struct vp_pool_block;

struct vp_pool_backend {
    /* Physical handles, at offsets in the reserved addresses. The backend books them. */
    uint64_t (*room)(void *self); /* bytes that could be created now */
    enum vp_pool_status (*create)(void *self, uint64_t bytes, uint64_t *handle);
    bool (*map)(void *self, uint64_t offset, uint64_t bytes, uint64_t handle);
    bool (*grant)(void *self, uint64_t offset, uint64_t bytes); /* access, to whole mappings */
    bool (*unmap)(void *self, uint64_t offset, uint64_t bytes);
    void (*release)(void *self, uint64_t handle, uint64_t bytes); /* the pool then forgets it */

    /* Once, and without the caller's lock. */
    bool (*reserve)(void *self, uint64_t bytes, uint64_t *base);

    /* Frees whole blocks that have left the ledger, linked by `next`, and their records. */
    bool (*free_blocks)(void *self, struct vp_pool_block *list);

    void *self;
};

#endif
