/* What the kernel tells of this process, for a sleep. */
#ifndef VP_BASE_HOST_H
#define VP_BASE_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What it can take without swapping or being killed by its control groups; UINT64_MAX if unknown.
 */
uint64_t vp_host_room(void);

/* Whether it has a device open through which another card can pin the GPU's pages, and which. */
bool vp_host_has_pinning_device(char *path, size_t capacity);

#endif
