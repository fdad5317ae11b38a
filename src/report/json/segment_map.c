#include "report/json/segment_map.h"

#include "report/json/json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

struct places {
    json_t *list, *indexes;
    vp_stack_json_fn *stack_json;
    const void *self;
};

static int64_t free_bytes(const struct vp_cache_segment *segment)
{
    return segment->bytes - segment->used_bytes;
}

static int most_free_first(const void *first, const void *second)
{
    const struct vp_cache_segment *a = first, *b = second;
    if (free_bytes(a) != free_bytes(b))
        return free_bytes(a) > free_bytes(b) ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->address > b->address) - (a->address < b->address);
}

static uint64_t end_of(const struct vp_used_block *block)
{
    return block->address + (uint64_t)block->bytes;
}

static int64_t largest_free_bytes(const struct vp_cache_segment *segment)
{
    int64_t largest = 0;
    uint64_t end = segment->address;
    for (size_t at = 0; at < segment->block_count; at++) {
        largest = MAX(largest, (int64_t)(segment->blocks[at].address - end));
        end = end_of(&segment->blocks[at]);
    }
    return MAX(largest, (int64_t)(segment->address + (uint64_t)segment->bytes - end));
}

static json_t *place_index(struct places *places, const struct vp_used_block *block)
{
    const struct vp_stack *stack = block->stack ? block->stack : &vp_no_stack;
    char key[32];
    snprintf(key, sizeof key, "%p %d", (const void *)stack, (int)block->category);
    json_t *index = json_object_get(places->indexes, key);
    if (!index) {
        json_t *place = json_object();
        vp_json_put(place, "where", vp_string_json(stack->where));
        vp_json_put(place, "inner", vp_string_json(stack->inner));
        vp_json_put(place, "node", vp_string_json(stack->node));
        vp_json_put(place, "category", vp_string_json(vp_category_name(block->category)));
        vp_json_put(place, "stack", places->stack_json(places->self, stack));
        index = json_integer((json_int_t)json_array_size(places->list));
        json_object_set_new(places->indexes, key, index);
        json_array_append_new(places->list, place);
    }
    return index;
}

/* Blocks are joined while they span no more than `grain`, so a larger gap is never hidden. */
static json_t *blocks_json(const struct vp_cache_segment *segment, uint64_t grain,
                           struct places *places)
{
    json_t *list = json_array();
    for (size_t at = 0, end; at < segment->block_count; at = end) {
        const struct vp_used_block *blocks = segment->blocks, *largest = &blocks[at];
        uint64_t start = blocks[at].address;
        int64_t used = blocks[at].bytes;
        for (end = at + 1; end < segment->block_count && end_of(&blocks[end]) - start <= grain;
             end++) {
            used = vp_sum(used, blocks[end].bytes);
            if (blocks[end].bytes > largest->bytes)
                largest = &blocks[end];
        }
        json_array_append_new(list, json_pack(end - at > 1 ? "[IIOII]" : "[IIO]",
                                              (json_int_t)(start - segment->address),
                                              (json_int_t)(end_of(&blocks[end - 1]) - start),
                                              place_index(places, largest), (json_int_t)used,
                                              (json_int_t)(end - at)));
    }
    return list;
}

static json_t *segment_json(const struct vp_cache_segment *segment, uint64_t grain,
                            struct places *places)
{
    json_t *object = json_object();
    vp_json_put(object, "address", json_sprintf("0x%" PRIx64, segment->address));
    vp_json_put(object, "bytes", json_integer(segment->bytes));
    vp_json_put(object, "used_bytes", json_integer(segment->used_bytes));
    vp_json_put(object, "largest_free_bytes", json_integer(largest_free_bytes(segment)));
    if (segment->is_expandable)
        vp_json_put(object, "expandable", json_true());
    vp_json_put(object, "blocks", blocks_json(segment, grain, places));
    return object;
}

json_t *vp_segment_map_json(const struct vp_tensor_moment *moment, size_t most,
                            vp_stack_json_fn *stack_json, const void *self)
{
    size_t count = moment->segment_count, listed = MIN(count, most), listed_blocks = 0;
    if (!listed)
        return NULL;
    struct vp_cache_segment *segments = vp_model_allocate(count * sizeof *segments);
    memcpy(segments, moment->segments, count * sizeof *segments);
    qsort(segments, count, sizeof *segments, most_free_first);

    int64_t bytes = 0, unused = 0, largest_free = 0, listed_bytes = 0;
    for (size_t at = 0; at < count; at++) {
        bytes = vp_sum(bytes, segments[at].bytes);
        unused = vp_sum(unused, free_bytes(&segments[at]));
        largest_free = MAX(largest_free, largest_free_bytes(&segments[at]));
        if (at < listed) {
            listed_bytes = bytes;
            listed_blocks += segments[at].block_count;
        }
    }

    uint64_t grain = listed_blocks > most ? (uint64_t)listed_bytes / most : 0;
    struct places places = {json_array(), json_object(), stack_json, self};
    json_t *map = json_object(), *list = json_array();
    for (size_t at = 0; at < listed; at++)
        json_array_append_new(list, segment_json(&segments[at], grain, &places));
    vp_json_put(map, "segment_count", json_integer((json_int_t)count));
    vp_json_put(map, "bytes", json_integer(bytes));
    vp_json_put(map, "free_bytes", json_integer(unused));
    vp_json_put(map, "largest_free_bytes", json_integer(largest_free));
    vp_json_put(map, "places", places.list);
    vp_json_put(map, "segments", list);
    json_decref(places.indexes);
    free(segments);
    return map;
}
