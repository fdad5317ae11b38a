#include "pool/pool.h"

const struct vp_pool_ops *vp_pool_ops_of(enum vp_pool_mode mode)
{
#define OPS(name, NAME) &vp_##name##_pool,
    static const struct vp_pool_ops *const ops[VP_POOL_MODES] = {VP_POOLS(OPS)};
    return ops[mode];
}

const char *vp_pool_name(enum vp_pool_mode mode)
{
#define NAME_OF(name, NAME) #name,
    static const char *const names[VP_POOL_MODES] = {VP_POOLS(NAME_OF) "off"};
    return names[mode];
}

void vp_pool_adopt(struct vp_blocks *blocks, const struct vp_pool_request *request, uint64_t base,
                   bool is_reusable, struct vp_pool_block *block)
{
    *block = (struct vp_pool_block){
        .block = {.range = {.base = base, .size = vp_pool_driver_bytes(request)},
                  .requested = request->bytes,
                  .site = request->site},
        .is_reusable = is_reusable,
        .is_cache_segment = request->is_cache_segment,
        .keep_until = request->keep_until,
    };
    vp_blocks_move(blocks, &block->block, VP_BLOCK_LIVE, VP_CAUSE_DRIVER_ALLOC);
}
