/* Physical memory, and the regions of the unified address space through which it is seen. */
#ifndef VP_SIM_DRIVER_MEMORY_H
#define VP_SIM_DRIVER_MEMORY_H

#include "base/ranges.h"
#include "sim/driver/store.h"
#include "sim/driver/work.h"

#define SIM_GRANULE (2 * VP_MIB)
#define SIM_SMALL_UNIT 512
#define SIM_LARGEST_SMALL VP_MIB
#define SIM_MOST_BYTES (UINT64_C(1) << 47) /* of any one request, so that sums cannot wrap */

/* Device addresses lie above every host address, so the host faults on one. */
#define SIM_FIRST_ADDRESS (UINT64_C(1) << 48)

struct sim_memory {
    struct sim_object object; /* a handle, if it is from cuMemCreate or an import */
    struct sim_store store;
    struct sim_device *device; /* NULL on the host */
    uint64_t id, footprint;
    bool owned, imported; /* neither, if its pool is charged for it */
    unsigned references;  /* the program's, to the handle */
    unsigned regions, bindings;
    struct sim_multicast *multicast; /* if that is what it is; it then has no bytes of its own */
    struct sim_device *pinned_for;   /* on the host: the device that counts it */
    CUmemAllocationProp properties;
    struct sim_share *share; /* once another process can see it */
    int share_file;          /* only while the cards are private */
};

enum sim_region_kind {
    SIM_BLOCK,
    SIM_POOLED, /* host memory at its own address, if its pool has no device */
    SIM_MAPPING,
    SIM_OPENED, /* by cuIpcOpenMemHandle */
    SIM_ARRAY_DATA,
    SIM_MANAGED, /* this and the rest are host memory at its own address */
    SIM_PINNED,
    SIM_REGISTERED
};

struct sim_region {
    struct vp_range range; /* of the size that was asked for */
    enum sim_region_kind kind;
    struct sim_context *context; /* with which it ends, or NULL */
    struct sim_device *device;   /* NULL for a mapping of host memory */
    struct sim_memory *memory;
    struct sim_pool *pool;
    uint64_t buffer_id;
    unsigned flags, opens;
    bool sync_memops;
    bool freed;                           /* but work that is queued may still use it */
    unsigned char access[SIM_MOST_CARDS]; /* a mapping's CUmemAccess_flags, by ordinal */
};

/* Device addresses (addresses.c): the lowest that are free, so they recur. 0 if none are. */

uint64_t sim_addresses_take(uint64_t size, uint64_t alignment, uint64_t wanted);
void sim_addresses_give(uint64_t base, uint64_t size);

/* Memory and regions (memory.c) */

uint64_t sim_footprint(uint64_t size);

/* NULL if it is to be owned and the card is full. */
struct sim_memory *sim_memory_new(struct sim_device *device, uint64_t size, bool owned);

/* Frees it unless a reference or a region is left. */
void sim_memory_settle(struct sim_memory *memory);

/* With base 0, at new device addresses; NULL if there are none. Host regions have no memory. */
struct sim_region *sim_region_new(enum sim_region_kind kind, uint64_t base, uint64_t size,
                                  struct sim_memory *memory);
void sim_region_count_on_host(const struct sim_region *region, int64_t sign);
void sim_region_destroy(struct sim_region *region);
void sim_regions_destroy(const struct sim_context *context);

/* New memory in the current context, or NULL. */
struct sim_region *sim_region_allocate(enum sim_region_kind kind, uint64_t size);

/* The lowest region that overlaps, or NULL. */
struct sim_region *sim_region_in(uint64_t base, uint64_t size);

/* The region that the program knows by exactly that address, or NULL. */
struct sim_region *sim_region_based(uint64_t base);

static inline uint64_t sim_region_end(const struct sim_region *region)
{
    return region->range.base + region->range.size;
}

/* Frees it as cuMemFree would: after the work that could be using it. */
CUresult sim_region_free(struct sim_region *region);

/* Access by work (access.c). A kernel needs the right to the memory; a copy engine does not need
 * peer access. Each gives ILLEGAL_ADDRESS at the first byte that it may not touch. */

struct sim_accessor {
    struct sim_context *context;
    bool is_kernel;
};

unsigned sim_access_rights(struct sim_accessor who, const struct sim_region *region);

/* Whether the range lies in one allocation, or in mappings side by side, that allow a copy. */
bool sim_access_allowed(struct sim_context *context, uint64_t address, uint64_t size, bool write);

/* Where an address leads. Shortens *size to what lies there in one piece. */
CUresult sim_access(struct sim_accessor who, uint64_t address, bool write, struct sim_spot *spot,
                    uint64_t *size);
CUresult sim_access_fill(struct sim_accessor who, uint64_t address, uint64_t size, uint32_t word);
CUresult sim_access_read(struct sim_accessor who, uint64_t address, uint64_t size, void *out);

/* Atomic, on 4 or 8 bytes. */
CUresult sim_access_word(struct sim_accessor who, uint64_t address, unsigned size, bool write,
                         uint64_t *value);

/* Sharing between processes (share.c) */

void sim_share_close(struct sim_memory *memory);
bool sim_share_revoked(const struct sim_memory *memory);

/* Virtual memory (vmm.c) */

const struct vp_range *sim_reservation_at(uint64_t address);
struct sim_memory *sim_memory_find(CUmemGenericAllocationHandle handle);

/* Gives the program another reference. */
CUmemGenericAllocationHandle sim_memory_refer(struct sim_memory *memory);

/* Checks descriptions, then writes them into rights by ordinal. */
CUresult sim_access_describe(const CUmemAccessDesc *descriptions, size_t count,
                             unsigned char *rights);

/* Multicast objects (multicast.c) */

bool sim_multicast_is_complete(const struct sim_memory *object);
void sim_multicast_count_mapping(const struct sim_memory *object, int64_t sign);
void sim_multicast_end(struct sim_memory *object);

/* Stream-ordered pools (pool.c) */

struct sim_pool {
    struct sim_object object;  /* freed once it has neither a handle nor allocations */
    struct sim_device *device; /* that it takes memory from; NULL if it is managed or on the host */
    CUmemLocation location;
    bool is_managed, is_builtin;
    uint64_t most_bytes, threshold;
    uint64_t used, used_high, reserved, reserved_high;
    uint64_t backed; /* used, or freed by work that has not ended */
    int reuse[3];
    unsigned char access[SIM_MOST_CARDS];
};

struct sim_pool *sim_pool_new(CUmemLocation location, bool is_managed);
void sim_pool_end(struct sim_pool *pool);

/* A pool without a device counts its memory for `user`. */
CUresult sim_pool_allocate(CUdeviceptr *out, size_t size, struct sim_pool *pool,
                           struct sim_device *user);

/* Marks it as freed, and gives the work that takes it away. */
struct sim_action *sim_pool_free(struct sim_region *region);
void sim_pool_note_gone(struct sim_region *region);

static inline bool sim_region_is_managed(const struct sim_region *region)
{
    return region->kind == SIM_MANAGED || (region->pool && region->pool->is_managed);
}

/* What a synchronization does: each pool gives back what exceeds its threshold. */
void sim_pools_release(void);

/* Plain blocks that are freed in stream order (memory.c) */

/* Keeps the block's memory charged until the stream is synchronized, or its context ends. */
void sim_ordered_free_note(const struct sim_region *block, const struct sim_stream *stream);

/* A synchronization asks this before it waits, since it covers no free that comes meanwhile. */
uint64_t sim_ordered_frees_so_far(void);
void sim_ordered_frees_finish(uint64_t stream_id, uint64_t so_far);

/* For those streams of the context that still exist. */
void sim_ordered_frees_finish_all(const struct sim_context *context, uint64_t so_far);

/* At the end of the context that the blocks belonged to. */
void sim_ordered_frees_drop(const struct sim_context *owner);

/* Where pools lie (pool_places.c) */

void sim_pools_start(struct sim_device *device);

/* Host memory (host_memory.c) */

/* Addresses that no region has, or NULL. */
void *sim_host_map(size_t size);

/* Arrays (array.c) */

struct sim_array {
    struct sim_object object;
    CUDA_ARRAY3D_DESCRIPTOR shape;
    uint64_t element_bytes;
    uint64_t row_bytes, rows, layers;
    uint64_t address; /* of its region, which the program never sees */
};

#endif
