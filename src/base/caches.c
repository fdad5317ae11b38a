#include "base/caches.h"

#include <stdlib.h>
#include <string.h>

const char vp_pytorch[] = "PyTorch";

static const struct {
    const char *part; /* of the path; no folder that a user might well name so */
    const char *name;
} caches[] = {
    {"/libc10_cuda", vp_pytorch},
    {"/xla_cuda_plugin", "JAX"},
    {"/jaxlib/xla_extension", "JAX"},
    {"/jaxlib/libjax_common", "JAX"},
    {"/libtensorflow", "TensorFlow"},
    {"_pywrap_tensorflow_", "TensorFlow"},
    {"/cupy_backends/cuda/api/", "CuPy"},
    {"/cupy/cuda/", "CuPy"},
    {"/librmm.so", "RMM"},
    {"/rmm/pylibrmm/", "RMM"},
    {"/rmm/librmm/", "RMM"},
    {"/rmm/_lib/", "RMM"},
};

const char *vp_cache_of_module(const char *path)
{
    for (size_t at = 0; at < sizeof caches / sizeof *caches; at++) {
        if (strstr(path, caches[at].part))
            return caches[at].name;
    }
    return NULL;
}

/* Some releases take any value for "on", and later ones only this. */
bool vp_pytorch_caches_nothing(void)
{
    const char *value = getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
    return value && strcmp(value, "1") == 0;
}

bool vp_module_is_cudas(const char *path)
{
    return strstr(path, "/libcudart.") || strstr(path, "/libcudart-") ||
           strstr(path, "/libcuda.so") || strstr(path, "/libvrampool.so");
}
