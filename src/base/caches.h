/* The libraries that keep a cache of device memory. What they take from the driver says how large
 * their cache is, and nothing about who uses it. */
#ifndef VP_BASE_CACHES_H
#define VP_BASE_CACHES_H

#include <stdbool.h>

/* The one cache that we can see into. Compare with it by address. */
extern const char vp_pytorch[];

/* "PyTorch", "JAX" and so on, for the file of the code that called CUDA; else NULL. */
const char *vp_cache_of_module(const char *path);

/* Whether PyTorch has been told to pass each tensor's request on to the driver. */
bool vp_pytorch_caches_nothing(void);

/* Whether the file only passes a call on to the driver. */
bool vp_module_is_cudas(const char *path);

#endif
