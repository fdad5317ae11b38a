#include "sim/fixture.h"

/* The arguments of a valid call: a 1024 by 1024 matrix of bfloat16, in tiles of 64 by 128. */
struct tiling {
    CUtensorMapDataType type;
    cuuint32_t rank;
    uintptr_t address;
    cuuint64_t sizes[6], strides[5];
    cuuint32_t box[6], steps[6];
    CUtensorMapInterleave interleave;
    CUtensorMapSwizzle swizzle;
    CUtensorMapFloatOOBfill fill;
};

static const struct tiling valid = {
    .type = CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
    .rank = 2,
    .address = 4096,
    .sizes = {1024, 1024, 1, 1, 1, 1},
    .strides = {2048, 1 << 21, 1 << 21, 1 << 21, 1 << 21},
    .box = {64, 128, 1, 1, 1, 1},
    .steps = {1, 1, 1, 1, 1, 1},
    .swizzle = CU_TENSOR_MAP_SWIZZLE_128B,
    .fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA,
};

static CUtensorMap tensor_map;

static CUresult encode(struct tiling given)
{
    return cuTensorMapEncodeTiled(&tensor_map, given.type, given.rank, (void *)given.address,
                                  given.sizes, given.strides, given.box, given.steps,
                                  given.interleave, given.swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                  given.fill);
}

#define REFUSED_WITH(change)                                                                       \
    do {                                                                                           \
        struct tiling given = valid;                                                               \
        given.change;                                                                              \
        FAILS(INVALID_VALUE, encode(given));                                                       \
    } while (0)

START_TEST(a_tiling_is_checked_as_the_header_says)
{
    vp_use_device(0);
    OK(encode(valid));
    REFUSED_WITH(rank = 0);
    REFUSED_WITH(rank = 6);
    REFUSED_WITH(address = 4104);
    REFUSED_WITH(sizes[1] = 0);
    REFUSED_WITH(sizes[1] = (UINT64_C(1) << 32) + 1);
    REFUSED_WITH(strides[0] = 2056);
    REFUSED_WITH(strides[0] = UINT64_C(1) << 40);
    REFUSED_WITH(box[1] = 257);
    REFUSED_WITH(box[0] = 60);
    REFUSED_WITH(box[0] = 128); /* wider than the swizzle */
    REFUSED_WITH(steps[1] = 9);
    REFUSED_WITH(interleave = CU_TENSOR_MAP_INTERLEAVE_16B);
    REFUSED_WITH(type = CU_TENSOR_MAP_DATA_TYPE_UINT16); /* which has no NaN */
}
END_TEST

START_TEST(only_a_map_takes_another_address_and_only_an_aligned_one)
{
    vp_use_device(0);
    FAILS(INVALID_VALUE, cuTensorMapReplaceAddress(&tensor_map, (void *)8192));
    OK(encode(valid));
    OK(cuTensorMapReplaceAddress(&tensor_map, (void *)8192));
    FAILS(INVALID_VALUE, cuTensorMapReplaceAddress(&tensor_map, (void *)8200));
}
END_TEST

START_TEST(a_card_before_hopper_has_no_tensor_maps)
{
    set("VPSIM_MODEL", "a100");
    vp_use_device(0);
    FAILS(INVALID_VALUE, encode(valid));
}
END_TEST

void vp_test_add(TCase *tests)
{
    add_fixture(tests);
    tcase_add_test(tests, a_tiling_is_checked_as_the_header_says);
    tcase_add_test(tests, only_a_map_takes_another_address_and_only_an_aligned_one);
    tcase_add_test(tests, a_card_before_hopper_has_no_tensor_maps);
}
