/* On WSL2, libcuda.so.1 is a thin loader. Its exports pass calls on to the real driver, which it
 * opens privately, so cuGetProcAddress answers with addresses that are none of its exports. Its
 * libcuda.so is a second copy of the loader, where other systems have a link.
 *
 * Both functions ask the dynamic loader, so hold no lock. Both need a bound driver. */
#ifndef VP_DRIVER_THIN_LOADER_H
#define VP_DRIVER_THIN_LOADER_H

#include "driver/driver.h"

/* For an answer of cuGetProcAddress that is in neither of our tables: whether its own library
 * exports it under this function's name. If so, the program's calls go to it from now on. */
bool vp_thin_loader_adopt(enum vp_function_id id, void *answer);

/* Whether `found`, which dlsym gave for this function in `library`, lies in another copy of the
 * loader that we are bound to, with the same driver behind it. */
bool vp_thin_loader_is_copy(void *library, enum vp_function_id id, const void *found);

#endif
