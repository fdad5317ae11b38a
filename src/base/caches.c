#include "base/caches.h"

#include <string.h>

const char vp_pytorch[] = "PyTorch";

static const struct {
    const char *part; /* of the path */
    const char *name;
} caches[] = {
    {"/libc10_cuda", vp_pytorch}, {"/xla_cuda_plugin", "JAX"},
    {"/jaxlib/", "JAX"},          {"/libtensorflow", "TensorFlow"},
    {"/cupy_backends/", "CuPy"},  {"/cupy/", "CuPy"},
    {"/librmm", "RMM"},           {"/rmm/", "RMM"},
};

const char *vp_cache_of_module(const char *path)
{
    for (size_t at = 0; at < sizeof caches / sizeof *caches; at++) {
        if (strstr(path, caches[at].part))
            return caches[at].name;
    }
    return NULL;
}

bool vp_module_is_cudas(const char *path)
{
    return strstr(path, "/libcudart.") || strstr(path, "/libcudart-") ||
           strstr(path, "/libcuda.so") || strstr(path, "/libvrampool.so");
}
