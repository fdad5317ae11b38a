#include "runtime/pools/offload.h"

#include "pool/vmm_pool.h"
#include "runtime/alloc/allocation.h"
#include "runtime/sync/events.h"

#include <sys/mman.h>

#define STAGES 2
#define STAGE_BYTES (VP_BOUNCE_BYTES / STAGES)

/* A device's busy pages, in order. They belong to the thread that sleeps or wakes. */
static struct host_copy {
    uint8_t *bytes;
    uint64_t size;
} host_copies[VP_MOST_DEVICES];

/* While the device fills or empties one stage, the host does the other. */
struct pipeline {
    bool saves;
    CUstream stream;
    struct stage {
        uint8_t *pinned, *kept;
        uint64_t size; /* of the copy under way */
        CUevent copied;
    } stages[STAGES];
};

static CUresult finish(const struct pipeline *pipeline, struct stage *stage)
{
    CUresult result = stage->size ? vp_driver.cuEventSynchronize(stage->copied) : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS && stage->size && pipeline->saves)
        memcpy(stage->kept, stage->pinned, stage->size);
    stage->size = 0;
    return result;
}

static CUresult begin(const struct pipeline *pipeline, struct stage *stage, CUdeviceptr address)
{
    CUstream stream = pipeline->stream;
    if (!pipeline->saves)
        memcpy(stage->pinned, stage->kept, stage->size);
    CUresult result =
        pipeline->saves
            ? vp_driver.cuMemcpyDtoHAsync_v2(stage->pinned, address, stage->size, stream)
            : vp_driver.cuMemcpyHtoDAsync_v2(address, stage->pinned, stage->size, stream);
    return result ? result : vp_driver.cuEventRecord(stage->copied, stream);
}

static struct vp_vmm *pages_of(const struct vp_device *device)
{
    return vp_vmm_of(vp_pool_of(device));
}

bool vp_can_offload(const struct vp_device *device)
{
    return pages_of(device);
}

static bool next_busy(struct vp_device *device, struct vp_run *run)
{
    vp_lock(&device->lock);
    bool found = vp_vmm_next_busy(pages_of(device), run);
    vp_unlock(&device->lock);
    return found;
}

static CUresult pump(struct vp_device *device, struct pipeline *pipeline)
{
    CUresult result = CUDA_SUCCESS;
    CUdeviceptr base = vp_pool_of(device)->base;
    uint8_t *kept = host_copies[device->facts.ordinal].bytes;
    unsigned next = 0;
    for (struct vp_run run = {0}; !result && next_busy(device, &run); kept += run.size) {
        for (uint64_t done = 0; !result && done < run.size; done += STAGE_BYTES) {
            struct stage *stage = &pipeline->stages[next++ % STAGES];
            result = finish(pipeline, stage);
            stage->kept = kept + done;
            stage->size = vp_min(STAGE_BYTES, run.size - done);
            result = result ? result : begin(pipeline, stage, base + run.offset + done);
        }
    }
    for (int left = STAGES; !result && left--;)
        result = finish(pipeline, &pipeline->stages[next++ % STAGES]);
    if (result != CUDA_SUCCESS) /* nothing may be unmapped under a running copy */
        vp_driver.cuStreamSynchronize(pipeline->stream);
    return result;
}

/* The context is current. */
static enum vp_move copy(struct vp_context *context, bool saves)
{
    struct pipeline pipeline = {saves, .stream = context->streams[VP_STREAM_FREE_RUNNING]};
    void *pinned;
    CUresult result = vp_note_result(vp_driver.cuMemAllocHost_v2(&pinned, VP_BOUNCE_BYTES));
    if (result != CUDA_SUCCESS)
        return result == CUDA_ERROR_OUT_OF_MEMORY ? VP_MOVE_LACKS_HOST_MEMORY : VP_MOVE_FAILED;
    bool going = true;
    for (int index = 0; index < STAGES; index++) {
        pipeline.stages[index].pinned = (uint8_t *)pinned + index * STAGE_BYTES;
        going = going && (pipeline.stages[index].copied = vp_event_take(context));
    }
    going = going && !vp_note_result(pump(context->device, &pipeline));
    for (int index = 0; index < STAGES; index++)
        vp_event_put(context, pipeline.stages[index].copied);
    vp_driver.cuMemFreeHost(pinned);
    return going ? VP_MOVED : VP_MOVE_FAILED;
}

/* A load first puts empty pages behind the blocks again. */
static enum vp_move move_pages(struct vp_device *device, bool saves)
{
    struct vp_pool_scope scope;
    vp_pool_lock(device, &scope);
    enum vp_pool_status status = saves ? VP_POOL_OK : vp_vmm_restore(pages_of(device));
    enum vp_move outcome =
        status == VP_POOL_NO_MEMORY ? VP_MOVE_LACKS_DEVICE_MEMORY : VP_MOVE_FAILED;
    if (status == VP_POOL_OK && scope.context) {
        vp_unlock(&device->lock);
        outcome = copy(scope.context, saves);
        vp_lock(&device->lock);
    }
    vp_pool_unlock(device, &scope);
    return outcome;
}

bool vp_offload_has_exported_block(struct vp_device *device)
{
    bool found = false;
    vp_lock(&device->lock);
    for (struct vp_block *block = vp_blocks_of(device)->all; block && !found; block = block->next)
        found = block->is_suballocated && !vp_allocation_of(block)->pooled.is_reusable;
    vp_unlock(&device->lock);
    return found;
}

uint64_t vp_offload_bytes(struct vp_device *device)
{
    vp_lock(&device->lock);
    uint64_t bytes = pages_of(device)->busy_pages * VP_PAGE;
    vp_unlock(&device->lock);
    return bytes;
}

enum vp_move vp_offload_save(struct vp_device *device)
{
    uint64_t size = vp_offload_bytes(device);
    if (!size)
        return VP_MOVED;
    void *kept = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (kept == MAP_FAILED)
        return VP_MOVE_LACKS_HOST_MEMORY;
    madvise(kept, size, MADV_DONTFORK);
    madvise(kept, size, MADV_HUGEPAGE);
    host_copies[device->facts.ordinal] = (struct host_copy){kept, size};
    return move_pages(device, true);
}

/* Under the device's lock. */
static void move_blocks(struct vp_device *device, enum vp_block_state from, enum vp_block_state to)
{
    struct vp_blocks *blocks = vp_blocks_of(device);
    for (struct vp_block *block = blocks->all; block; block = block->next) {
        if (block->is_suballocated && block->state == from)
            vp_blocks_move(blocks, block, to, VP_CAUSE_SLEEP);
    }
}

void vp_offload_release(struct vp_device *device)
{
    struct vp_pool_scope scope;
    vp_pool_lock(device, &scope);
    move_blocks(device, VP_BLOCK_LIVE, VP_BLOCK_OFFLOADED);
    vp_vmm_evacuate(pages_of(device));
    vp_pool_unlock(device, &scope);
}

enum vp_move vp_offload_load(struct vp_device *device)
{
    return host_copies[device->facts.ordinal].bytes ? move_pages(device, false) : VP_MOVED;
}

void vp_offload_end(struct vp_device *device)
{
    struct host_copy *kept = &host_copies[device->facts.ordinal];
    vp_lock(&device->lock);
    move_blocks(device, VP_BLOCK_OFFLOADED, VP_BLOCK_LIVE);
    vp_unlock(&device->lock);
    if (kept->bytes)
        munmap(kept->bytes, kept->size);
    kept->bytes = NULL;
}
