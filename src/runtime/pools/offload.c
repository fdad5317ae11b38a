#include "runtime/pools/offload.h"

#include "runtime/core/errors.h"
#include "runtime/sync/fence.h"

#include <sys/mman.h>

#define STAGES 2
#define STAGE_BYTES (VP_BOUNCE_BYTES / STAGES)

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

static bool next_busy(struct vp_arena *arena, struct vp_run *run)
{
    vp_lock(&arena->device->lock);
    bool found = vp_vmm_next_busy(&arena->pool, run);
    vp_unlock(&arena->device->lock);
    return found;
}

static CUresult pump(struct vp_arena *arena, struct pipeline *pipeline)
{
    CUresult result = CUDA_SUCCESS;
    uint8_t *kept = arena->host_copy;
    unsigned turn = 0;
    for (struct vp_run run = {0}; !result && next_busy(arena, &run); kept += run.size) {
        for (uint64_t done = 0; !result && done < run.size; done += STAGE_BYTES) {
            struct stage *stage = &pipeline->stages[turn++ % STAGES];
            result = finish(pipeline, stage);
            stage->kept = kept + done;
            stage->size = vp_min(STAGE_BYTES, run.size - done);
            result = result ? result : begin(pipeline, stage, arena->base + run.offset + done);
        }
    }
    for (int left = STAGES; !result && left--;)
        result = finish(pipeline, &pipeline->stages[turn++ % STAGES]);
    if (result != CUDA_SUCCESS) /* nothing may be unmapped under a running copy */
        vp_driver.cuStreamSynchronize(pipeline->stream);
    return result;
}

/* For a context that is being visited. */
static enum vp_move copy(struct vp_arena *arena, struct vp_context *context, bool saves)
{
    struct pipeline pipeline = {saves,
                                .stream = vp_context_stream(context, VP_STREAM_FREE_RUNNING)};
    void *pinned;
    CUresult result = vp_note_result(vp_driver.cuMemAllocHost_v2(&pinned, VP_BOUNCE_BYTES));
    if (result != CUDA_SUCCESS)
        return result == CUDA_ERROR_OUT_OF_MEMORY ? VP_MOVE_LACKS_HOST_MEMORY : VP_MOVE_FAILED;
    bool going = pipeline.stream;
    for (int index = 0; index < STAGES; index++) {
        pipeline.stages[index].pinned = (uint8_t *)pinned + index * STAGE_BYTES;
        going = going && !vp_fence_take_event(context, &pipeline.stages[index].copied);
    }
    going = going && !vp_note_result(pump(arena, &pipeline));
    for (int index = 0; index < STAGES; index++)
        vp_fence_give_event(context, pipeline.stages[index].copied);
    vp_driver.cuMemFreeHost(pinned);
    return going ? VP_MOVED : VP_MOVE_FAILED;
}

/* In turn. */
static enum vp_move copy_unlocked(struct vp_arena *arena, const struct vp_turn *turn, bool saves)
{
    vp_unlock(&arena->device->lock);
    enum vp_move outcome = turn->visited ? copy(arena, turn->visited, saves) : VP_MOVE_FAILED;
    vp_lock(&arena->device->lock);
    return outcome;
}

uint64_t vp_offload_bytes(struct vp_arena *arena)
{
    vp_lock(&arena->device->lock);
    uint64_t bytes = arena->pool.busy_pages * VP_PAGE;
    vp_unlock(&arena->device->lock);
    return bytes;
}

enum vp_move vp_offload_save(struct vp_arena *arena)
{
    uint64_t bytes = vp_offload_bytes(arena);
    if (!bytes)
        return VP_MOVED;
    void *kept = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (kept == MAP_FAILED)
        return VP_MOVE_LACKS_HOST_MEMORY;
    madvise(kept, bytes, MADV_DONTFORK);
    madvise(kept, bytes, MADV_HUGEPAGE);
    struct vp_turn turn = vp_arena_take_turn(arena);
    arena->host_copy = kept;
    arena->host_copy_bytes = bytes;
    enum vp_move outcome = copy_unlocked(arena, &turn, true);
    vp_arena_end_turn(arena, &turn);
    return outcome;
}

/* Under the device's lock. */
static void move_blocks(struct vp_arena *arena, enum vp_block_state from, enum vp_block_state to)
{
    struct vp_blocks *blocks = &arena->device->blocks;
    for (struct vp_block *block = blocks->all; block; block = block->next) {
        if (block->is_suballocated && block->state == from)
            vp_blocks_move(blocks, block, to, VP_CAUSE_SLEEP);
    }
}

void vp_offload_release(struct vp_arena *arena)
{
    struct vp_turn turn = vp_arena_take_turn(arena);
    arena->is_closed = arena->is_asleep = true;
    move_blocks(arena, VP_BLOCK_LIVE, VP_BLOCK_OFFLOADED);
    vp_vmm_evacuate(&arena->pool);
    vp_arena_end_turn(arena, &turn);
}

enum vp_move vp_offload_load(struct vp_arena *arena)
{
    if (!arena->host_copy)
        return VP_MOVED;
    struct vp_turn turn = vp_arena_take_turn(arena);
    enum vp_vmm_status status = vp_vmm_restore(&arena->pool);
    enum vp_move outcome =
        status == VP_VMM_NO_MEMORY ? VP_MOVE_LACKS_DEVICE_MEMORY : VP_MOVE_FAILED;
    if (status == VP_VMM_OK)
        outcome = copy_unlocked(arena, &turn, false);
    vp_arena_end_turn(arena, &turn);
    return outcome;
}

void vp_offload_end(struct vp_arena *arena)
{
    struct vp_turn turn = vp_arena_take_turn(arena);
    move_blocks(arena, VP_BLOCK_OFFLOADED, VP_BLOCK_LIVE);
    arena->is_closed = arena->is_asleep = false;
    vp_arena_end_turn(arena, &turn);
    if (arena->host_copy)
        munmap(arena->host_copy, arena->host_copy_bytes);
    arena->host_copy = NULL;
}
