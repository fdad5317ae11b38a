/* The bytes in an array's elements. The driver does not tell what padding it adds. */
#ifndef VP_DRIVER_ARRAY_SIZE_H
#define VP_DRIVER_ARRAY_SIZE_H

#include "driver/api.h"

#include <stdint.h>

/* 0 for a format that we do not know. */
unsigned vp_array_element_bits(const CUDA_ARRAY3D_DESCRIPTOR *shape);

/* 0 for an array that is given its memory later, from handles. */
uint64_t vp_array_bytes(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels);

#endif
