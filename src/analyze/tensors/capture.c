#include "analyze/tensors/capture.h"

#include "analyze/model/model.h"

#include <stdlib.h>

void vp_capture_reset(struct vp_moment_capture *capture)
{
    capture->moment.known = capture->lacks_addresses = false;
    capture->moment.holders.count = capture->moment.segment_count = capture->block_count = 0;
}

void vp_capture_add_segment(struct vp_moment_capture *capture, struct vp_older_segment segment)
{
    struct vp_tensor_moment *moment = &capture->moment;
    moment->segments = vp_model_grow(moment->segments, moment->segment_count,
                                     &capture->segment_capacity, sizeof *moment->segments);
    moment->segments[moment->segment_count++] = (struct vp_cache_segment){
        segment.address, segment.bytes, .is_expandable = segment.is_expandable};
}

void vp_capture_add(struct vp_moment_capture *capture, uint64_t address, struct vp_holder holder)
{
    struct vp_tensor_moment *moment = &capture->moment;
    vp_holders_add(&moment->holders, holder);
    capture->lacks_addresses |= !address;
    if (!moment->segment_count || capture->lacks_addresses)
        return;
    moment->blocks = vp_model_grow(moment->blocks, capture->block_count, &capture->block_capacity,
                                   sizeof *moment->blocks);
    moment->blocks[capture->block_count++] =
        (struct vp_used_block){address, holder.bytes, holder.stack, holder.category};
}

static int compare_addresses(const void *left, const void *right)
{
    uint64_t a = ((const struct vp_used_block *)left)->address;
    uint64_t b = ((const struct vp_used_block *)right)->address;
    return (a > b) - (a < b);
}

static void join_pages(struct vp_tensor_moment *moment)
{
    size_t count = 1;
    for (size_t at = 1; at < moment->segment_count; at++) {
        struct vp_cache_segment *last = &moment->segments[count - 1], next = moment->segments[at];
        if (last->is_expandable && next.is_expandable &&
            last->address + (uint64_t)last->bytes == next.address)
            last->bytes = vp_sum(last->bytes, next.bytes);
        else
            moment->segments[count++] = next;
    }
    moment->segment_count = count;
}

/* Returns false if a block lies in no segment, or on another block. */
static bool place_blocks(struct vp_tensor_moment *moment, size_t block_count)
{
    size_t placed = 0;
    if (block_count)
        qsort(moment->blocks, block_count, sizeof *moment->blocks, compare_addresses);
    for (size_t at = 0; at < moment->segment_count && placed < block_count; at++) {
        struct vp_cache_segment *segment = &moment->segments[at];
        uint64_t free_from = 0, size = (uint64_t)segment->bytes;
        segment->blocks = moment->blocks + placed;
        for (; placed < block_count; placed++, segment->block_count++) {
            const struct vp_used_block *block = &moment->blocks[placed];
            uint64_t offset = block->address - segment->address;
            if (offset < free_from || offset >= size || (uint64_t)block->bytes > size - offset)
                break;
            free_from = offset + (uint64_t)block->bytes;
            segment->used_bytes += block->bytes;
        }
    }
    return placed == block_count;
}

struct vp_tensor_moment vp_capture_finish(struct vp_moment_capture *capture)
{
    struct vp_tensor_moment moment = capture->moment;
    bool has_map = moment.segment_count && !capture->lacks_addresses;
    vp_holders_group(&moment.holders, VP_BY_STACK);
    if (has_map)
        join_pages(&moment);
    if (!has_map || !place_blocks(&moment, capture->block_count))
        moment.segment_count = 0;
    if (!moment.known)
        vp_tensor_moment_free(&moment);
    *capture = (struct vp_moment_capture){0};
    return moment;
}
