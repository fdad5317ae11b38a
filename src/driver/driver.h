/* The functions of the driver that the program loaded. We never load one ourselves. */
#ifndef VP_DRIVER_DRIVER_H
#define VP_DRIVER_DRIVER_H

#include "driver/api.h"

#include <stdbool.h>

#define VP_ID(name) VP_ID_##name,
enum vp_function_id {
    VP_HOOKS(VP_ID) VP_CALLS(VP_ID) VP_FUNCTIONS
};
#define VP_HOOK_COUNT VP_ID_cuDriverGetVersion /* the first of VP_CALLS */

#define VP_MEMBER(name) vp_##name##_fn *name; /* NOLINT: a name, not an expression */
union vp_functions {
    struct {
        VP_HOOKS(VP_MEMBER)
        VP_CALLS(VP_MEMBER)
    };
    void *by_id[VP_FUNCTIONS];
};

extern const char *const vp_function_names[VP_FUNCTIONS];

/* Both are valid once vp_driver_bind has succeeded. A function that the driver lacks returns
 * CUDA_ERROR_NOT_FOUND. vp_driver is the driver's own code, for our own calls. vp_next is where the
 * program's calls go, and differs where another interposer is loaded after us. */
extern union vp_functions vp_driver;
extern union vp_functions vp_next;

/* False while the program has loaded no driver. */
bool vp_driver_bind(void);

bool vp_driver_has(enum vp_function_id id);
bool vp_driver_is_simulated(void);

/* With no driver loaded: the function of some other library that our export has displaced. */
void *vp_driver_displaced(enum vp_function_id id);

#endif
