/* The answer to the program's cuMemGetInfo. */
#ifndef VP_RUNTIME_TRACK_MEMORY_INFO_H
#define VP_RUNTIME_TRACK_MEMORY_INFO_H

#include "driver/driver.h"

/* The driver's figures, which `real` fetches, with idle bytes as free and the limit as the card. */
CUresult vp_memory_info(vp_cuMemGetInfo_v2_fn *real, size_t *free_bytes, size_t *total_bytes);

#endif
