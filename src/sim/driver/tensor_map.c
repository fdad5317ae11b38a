/* Tiled tensor maps. Only kernels read one, so it is checked as cuda.h asks and holds little. */
#include "sim/driver/sim.h"

#include <string.h>

#define MOST_RANK 5
#define MOST_BOX 256
#define MOST_ELEMENT_STRIDE 8
#define MAGIC UINT64_C(0x70616d726f736e74)

/* What we keep in the opaque CUtensorMap. */
struct tensor_map {
    uint64_t magic, address, alignment;
};

static const unsigned char element_bits[] = {8,  16, 32, 32, 64, 64, 16, 32,
                                             64, 16, 32, 32, 32, 4,  4,  6};

static bool is_float(CUtensorMapDataType type)
{
    return type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16 && type <= CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ;
}

/* Whether 16 packed values are padded to 16 bytes. */
static bool is_padded(CUtensorMapDataType type)
{
    return type == CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B ||
           type == CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B;
}

static bool is_usable(const CUtensorMap *map)
{
    const struct vpsim_model *model = &sim_settings.model;
    return map && (uintptr_t)map % 64 == 0 && model->major >= 9;
}

static bool allows_swizzle(CUtensorMapDataType type, CUtensorMapInterleave interleave,
                           CUtensorMapSwizzle swizzle, uint64_t inner_bits)
{
    if (interleave == CU_TENSOR_MAP_INTERLEAVE_32B && swizzle != CU_TENSOR_MAP_SWIZZLE_32B)
        return false;
    if (swizzle == CU_TENSOR_MAP_SWIZZLE_NONE)
        return true;
    uint64_t span = swizzle == CU_TENSOR_MAP_SWIZZLE_32B   ? 32
                    : swizzle == CU_TENSOR_MAP_SWIZZLE_64B ? 64
                                                           : 128;
    if (interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && inner_bits > span * 8)
        return false;
    return !is_padded(type) || swizzle == CU_TENSOR_MAP_SWIZZLE_128B ||
           swizzle == CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B ||
           (swizzle == CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B &&
            type == CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B);
}

CUresult sim_cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                    void *address, const cuuint64_t *sizes,
                                    const cuuint64_t *strides, const cuuint32_t *box,
                                    const cuuint32_t *element_strides,
                                    CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                    CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill)
{
    if (!is_usable(map) || (unsigned)type >= SIM_COUNT(element_bits) ||
        (unsigned)interleave > CU_TENSOR_MAP_INTERLEAVE_32B ||
        (unsigned)swizzle > CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B ||
        (unsigned)promotion > CU_TENSOR_MAP_L2_PROMOTION_L2_256B ||
        (unsigned)fill > CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA)
        return CUDA_ERROR_INVALID_VALUE;
    bool is_interleaved = interleave != CU_TENSOR_MAP_INTERLEAVE_NONE;
    if (rank < (is_interleaved ? 3 : 1) || rank > MOST_RANK || !sizes || (rank > 1 && !strides) ||
        !box || !element_strides)
        return CUDA_ERROR_INVALID_VALUE;

    uint64_t alignment = interleave == CU_TENSOR_MAP_INTERLEAVE_32B || is_padded(type) ? 32 : 16;
    bool good = (uintptr_t)address % alignment == 0;
    for (cuuint32_t at = 0; at < rank; at++) {
        good &= sizes[at] - 1 < UINT64_C(1) << 32 && box[at] - 1 < MOST_BOX;
        good &= element_strides[at] - 1 < MOST_ELEMENT_STRIDE || (!at && !is_interleaved);
        good &= !at || (strides[at - 1] % alignment == 0 && strides[at - 1] < UINT64_C(1) << 40);
    }
    uint64_t inner_bits = (uint64_t)box[0] * element_bits[type];
    good &= is_interleaved || inner_bits % 128 == 0;
    good &= !is_padded(type) || (sizes[0] % 128 == 0 && box[0] == 128);
    good &= type != CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B || sizes[0] % 2 == 0;
    good &= type != CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B || !is_interleaved;
    good &= fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE || is_float(type);
    if (!good || !allows_swizzle(type, interleave, swizzle, inner_bits))
        return CUDA_ERROR_INVALID_VALUE;

    struct tensor_map ours = {MAGIC, (uintptr_t)address, alignment};
    memcpy(memset(map, 0, sizeof *map), &ours, sizeof ours);
    return CUDA_SUCCESS;
}

CUresult sim_cuTensorMapReplaceAddress(CUtensorMap *map, void *address)
{
    struct tensor_map ours;
    if (!is_usable(map))
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(&ours, map, sizeof ours);
    if (ours.magic != MAGIC || (uintptr_t)address % ours.alignment)
        return CUDA_ERROR_INVALID_VALUE;
    ours.address = (uintptr_t)address;
    memcpy(map, &ours, sizeof ours);
    return CUDA_SUCCESS;
}
