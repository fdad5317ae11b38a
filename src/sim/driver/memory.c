/* The life of memory and regions, and cuMemAlloc and cuMemFree.
 *
 * Blocks up to 1 MiB are rounded and aligned to 512 bytes, and are not zero when fresh. Larger
 * ones are rounded and aligned to 2 MiB, and are zero. Addresses and handles recur as soon as
 * they can, but buffer ids, context ids and IPC handles never do.
 *
 * A copy or memset that goes even one byte past the size asked for gives INVALID_VALUE. Work
 * that touches freed or unmapped memory, or lacks access to it, gives ILLEGAL_ADDRESS until its
 * context ends.
 *
 * cuMemFree works with any context current, or none. It waits for every context on the block's
 * device, and for those with peer access to or from its own. After cuMemFreeAsync of such a
 * block, the card has the memory back only once that stream or its context is synchronized. If
 * the stream is destroyed first, the memory is lost until the block's context ends.
 *
 * A context's end waits for its work, and then drops its blocks, host memory, arrays, streams,
 * events and modules. Handles and pool memory stay. */
#include "sim/driver/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <utlist.h>

#define STALE_WORD UINT32_C(0xa5c3e187) /* in memory that nobody has scrubbed */
#define PITCH_UNIT 512

static struct vp_ranges regions;

uint64_t sim_footprint(uint64_t size)
{
    return sim_round_up(size, size > SIM_LARGEST_SMALL ? SIM_GRANULE : SIM_SMALL_UNIT);
}

struct sim_memory *sim_memory_new(struct sim_device *device, uint64_t size, bool owned)
{
    static uint64_t last_id;
    uint64_t footprint = sim_footprint(size);
    if (size > SIM_MOST_BYTES || (owned && !sim_device_take(device, footprint, true)))
        return NULL;
    struct sim_memory *memory = sim_new(sizeof *memory);
    bool scrubbed = size > SIM_LARGEST_SMALL && (owned || !device);
    memory->store = (struct sim_store){.size = footprint, .background = scrubbed ? 0 : STALE_WORD};
    memory->device = device;
    memory->id = ++last_id;
    memory->footprint = footprint;
    memory->owned = owned;
    return memory;
}

void sim_memory_settle(struct sim_memory *memory)
{
    if (memory->references || memory->regions || memory->bindings)
        return;
    if (memory->multicast)
        sim_multicast_end(memory);
    if (memory->pinned_for)
        memory->pinned_for->count.pinned_host_bytes -= memory->footprint;
    if (memory->object.handle)
        sim_object_remove(&memory->object);
    if (memory->share)
        sim_share_close(memory);
    else if (memory->owned)
        sim_device_give(memory->device, memory->footprint, true);
    sim_store_clear(&memory->store);
    free(memory);
}

/* A pool's memory is counted as mapped when the pool reserves it. */
static void count_mapped(const struct sim_region *region, int64_t sign)
{
    const struct sim_memory *memory = region->memory;
    if (memory->multicast)
        sim_multicast_count_mapping(memory, sign);
    if (!memory->device || region->kind == SIM_POOLED)
        return;
    uint64_t change = (uint64_t)sign * sim_footprint(region->range.size);
    memory->device->count.mapped_bytes += change;
    if (memory->imported)
        memory->device->count.imported_bytes += change;
}

void sim_region_count_on_host(const struct sim_region *region, int64_t sign)
{
    struct vpsim_memory *count = &region->device->count;
    *(sim_region_is_managed(region) ? &count->managed_bytes : &count->pinned_host_bytes) +=
        (uint64_t)sign * region->range.size;
}

struct sim_region *sim_region_new(enum sim_region_kind kind, uint64_t base, uint64_t size,
                                  struct sim_memory *memory)
{
    static uint64_t last_buffer_id;
    if (!base && memory) {
        base = sim_addresses_take(sim_footprint(size),
                                  size > SIM_LARGEST_SMALL ? SIM_GRANULE : SIM_SMALL_UNIT, 0);
        if (!base) {
            sim_memory_settle(memory);
            return NULL;
        }
    }
    struct sim_region *region = sim_new(sizeof *region);
    region->range = (struct vp_range){.base = base, .size = size};
    region->kind = kind;
    region->buffer_id = ++last_buffer_id;
    if (kind != SIM_MAPPING && kind != SIM_POOLED) {
        region->context = sim_current()->home;
        region->device = region->context->device;
    }
    if (memory) {
        region->memory = memory;
        region->device = memory->device;
        memory->regions++;
        count_mapped(region, 1);
    } else if (region->context) {
        sim_region_count_on_host(region, 1);
    }
    vp_ranges_insert(&regions, &region->range);
    return region;
}

struct sim_region *sim_region_allocate(enum sim_region_kind kind, uint64_t size)
{
    struct sim_memory *memory = sim_memory_new(sim_current()->device, size, true);
    return memory ? sim_region_new(kind, 0, size, memory) : NULL;
}

void sim_region_destroy(struct sim_region *region)
{
    struct vp_range *range = &region->range;
    vp_ranges_remove(&regions, range);
    if (region->memory) {
        count_mapped(region, -1);
        region->memory->regions--;
        sim_memory_settle(region->memory);
        if (region->kind != SIM_MAPPING)
            sim_addresses_give(range->base, sim_footprint(range->size));
    } else {
        sim_region_count_on_host(region, -1);
        if (region->kind != SIM_REGISTERED)
            munmap((void *)range->base, range->size);
    }
    if (region->pool)
        sim_pool_note_gone(region);
    free(region);
}

struct sim_region *sim_region_in(uint64_t base, uint64_t size)
{
    struct vp_range *range = vp_ranges_overlap(&regions, base, size);
    return range ? VP_CONTAINER(range, struct sim_region, range) : NULL;
}

struct sim_region *sim_region_based(uint64_t base)
{
    struct sim_region *region = sim_region_in(base, 1);
    return region && region->range.base == base && !region->freed ? region : NULL;
}

void sim_regions_destroy(const struct sim_context *context)
{
    struct sim_region *region;
    for (uint64_t from = 0; (region = sim_region_in(from, UINT64_MAX - from));) {
        from = sim_region_end(region);
        if (region->context == context)
            sim_region_destroy(region);
    }
}

CUresult sim_region_free(struct sim_region *region)
{
    CUresult result = sim_unsafe_call();
    if (result)
        return result;
    if (region->pool) {
        sim_region_destroy(region);
        return CUDA_SUCCESS;
    }
    uint64_t base = region->range.base, id = region->buffer_id;
    region->freed = true;
    result = sim_drain(region->context, sim_context_related);
    region = sim_region_in(base, 1);
    if (!region || region->buffer_id != id)
        return result; /* its context ended meanwhile */
    region->freed = false;
    if (!result)
        sim_region_destroy(region);
    return result;
}

CUresult sim_cuMemAlloc_v2(CUdeviceptr *out, size_t size)
{
    if (!out || !size)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = sim_unsafe_call();
    if (result)
        return result;
    const struct sim_region *region = sim_region_allocate(SIM_BLOCK, size);
    return region ? SIM_ANSWER(out, region->range.base) : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult sim_cuMemAllocPitch_v2(CUdeviceptr *out, size_t *pitch, size_t width, size_t height,
                                unsigned element)
{
    if (!out || !pitch || !width || !height || (element != 4 && element != 8 && element != 16))
        return CUDA_ERROR_INVALID_VALUE;
    if (width > SIM_MOST_BYTES / height)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = sim_cuMemAlloc_v2(out, sim_round_up(width, PITCH_UNIT) * height);
    if (!result)
        *pitch = sim_round_up(width, PITCH_UNIT);
    return result;
}

CUresult sim_cuMemFree_v2(CUdeviceptr base)
{
    if (!base)
        return CUDA_SUCCESS;
    struct sim_region *region = sim_region_based(base);
    if (!region ||
        (region->kind != SIM_BLOCK && region->kind != SIM_MANAGED && region->kind != SIM_POOLED))
        return CUDA_ERROR_INVALID_VALUE;
    return sim_region_free(region);
}

/* cuMemFreeAsync of a block from cuMemAlloc. Its addresses go when the stream gets there, but the
 * card has the memory back only once that stream has been synchronized. */

struct unsynchronized {
    struct sim_memory *memory;
    const struct sim_context *owner;
    uint64_t stream_id, ticket;
    struct unsynchronized *prev, *next;
};

static struct unsynchronized *frees;
static uint64_t last_ticket;

void sim_ordered_free_note(const struct sim_region *block, const struct sim_stream *stream)
{
    struct unsynchronized *entry = sim_new(sizeof *entry);
    *entry = (struct unsynchronized){.memory = block->memory,
                                     .owner = block->context,
                                     .stream_id = stream->id,
                                     .ticket = ++last_ticket};
    block->memory->references++;
    DL_APPEND(frees, entry);
}

uint64_t sim_ordered_frees_so_far(void)
{
    return last_ticket;
}

static void finish(struct unsynchronized *entry)
{
    DL_DELETE(frees, entry);
    entry->memory->references--;
    sim_memory_settle(entry->memory);
    free(entry);
}

void sim_ordered_frees_finish(uint64_t stream_id, uint64_t so_far)
{
    struct unsynchronized *entry, *next;
    DL_FOREACH_SAFE (frees, entry, next)
        if (entry->stream_id == stream_id && entry->ticket <= so_far)
            finish(entry);
}

void sim_ordered_frees_finish_all(const struct sim_context *context, uint64_t so_far)
{
    const struct sim_stream *stream;
    for (size_t i = 0; frees && (stream = sim_object_next(SIM_STREAM, &i));)
        if (sim_context_covers(context, stream->object.context))
            sim_ordered_frees_finish(stream->id, so_far);
}

void sim_ordered_frees_drop(const struct sim_context *owner)
{
    struct unsynchronized *entry, *next;
    DL_FOREACH_SAFE (frees, entry, next)
        if (entry->owner == owner)
            finish(entry);
}
