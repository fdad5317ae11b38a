/* What libdeep_bound.so exports. It links the driver, and is opened with RTLD_DEEPBIND. */
#ifndef VP_TESTS_DEEP_BOUND_H
#define VP_TESTS_DEEP_BOUND_H

#include <cuda.h>

struct deep_bound {
    void (*reset)(void);
    CUdeviceptr (*allocate)(size_t bytes);
    CUresult (*free)(CUdeviceptr block);
    CUresult (*capture)(CUfunction kernel, int duration_ms);
};

#endif
