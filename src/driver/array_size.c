#include "driver/array_size.h"

#include "base/figures.h"

#define FORMATS(first, last) CU_AD_FORMAT_##first, CU_AD_FORMAT_##last

static const struct {
    CUarray_format first, last;
    unsigned bits;
    bool per_channel;
} formats[] = {
    {FORMATS(UNSIGNED_INT8, UNSIGNED_INT8), 8, true},
    {FORMATS(SIGNED_INT8, SIGNED_INT8), 8, true},
    {FORMATS(UNORM_INT8X1, UNORM_INT8X4), 8, true},
    {FORMATS(SNORM_INT8X1, SNORM_INT8X4), 8, true},
    {FORMATS(UNSIGNED_INT16, UNSIGNED_INT16), 16, true},
    {FORMATS(SIGNED_INT16, SIGNED_INT16), 16, true},
    {FORMATS(HALF, HALF), 16, true},
    {FORMATS(UNORM_INT16X1, UNORM_INT16X4), 16, true},
    {FORMATS(SNORM_INT16X1, SNORM_INT16X4), 16, true},
    {FORMATS(UNSIGNED_INT32, UNSIGNED_INT32), 32, true},
    {FORMATS(SIGNED_INT32, SIGNED_INT32), 32, true},
    {FORMATS(FLOAT, FLOAT), 32, true},
    {FORMATS(UNORM_INT_101010_2, UNORM_INT_101010_2), 32, false},
    {FORMATS(BC1_UNORM, BC1_UNORM_SRGB), 4, false},
    {FORMATS(BC2_UNORM, BC3_UNORM_SRGB), 8, false},
    {FORMATS(BC4_UNORM, BC4_SNORM), 4, false},
    {FORMATS(BC5_UNORM, BC7_UNORM_SRGB), 8, false},
    {FORMATS(NV12, NV12), 12, false},
    {FORMATS(P010, P016), 24, false},
    {FORMATS(NV16, NV16), 16, false},
    {FORMATS(P210, P216), 32, false},
    {FORMATS(YUY2, YUY2), 16, false},
    {FORMATS(Y210, Y410), 32, false},
    {FORMATS(Y416, Y416), 64, false},
    {FORMATS(Y444_PLANAR8, Y444_PLANAR8), 24, false},
    {FORMATS(Y444_PLANAR10, Y444_PLANAR10), 48, false},
    {FORMATS(YUV444_8bit_SemiPlanar, YUV444_8bit_SemiPlanar), 24, false},
    {FORMATS(YUV444_16bit_SemiPlanar, YUV444_16bit_SemiPlanar), 48, false},
};

unsigned vp_array_element_bits(const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    for (size_t at = 0; at < sizeof formats / sizeof *formats; at++) {
        if (shape->Format >= formats[at].first && shape->Format <= formats[at].last)
            return formats[at].bits * (formats[at].per_channel ? shape->NumChannels : 1);
    }
    return 0;
}

uint64_t vp_array_bytes(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    if (shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        return 0;
    bool layered = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t width = shape->Width, height = vp_max(shape->Height, 1);
    uint64_t depth = vp_max(shape->Depth, 1), bytes = 0;
    for (unsigned level = 1;; level++) {
        uint64_t elements = vp_product(vp_product(width, height), depth);
        bytes += vp_product(elements, vp_array_element_bits(shape)) / 8;
        if (level >= levels || bytes > INT64_MAX ||
            (width <= 1 && height == 1 && (layered || depth == 1)))
            return bytes;
        width = vp_max(width / 2, 1);
        height = vp_max(height / 2, 1);
        depth = layered ? depth : vp_max(depth / 2, 1);
    }
}
