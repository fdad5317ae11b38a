/* Code. An image is never read, and every name is found in it. */
#ifndef VP_SIM_DRIVER_MODULE_H
#define VP_SIM_DRIVER_MODULE_H

#include "sim/driver/sim.h"

#include <uthash.h>

/* A function of a module, or a kernel of a library. */
struct sim_function {
    struct sim_object object;
    struct sim_module *module;
    int attributes[CU_FUNC_ATTRIBUTE_MAX];
    bool loaded;
    UT_hash_handle hh;
    char name[];
};

/* Takes a function of that context or a kernel, and loads it, for which memory can run out. */
CUresult sim_function_load(void *handle, struct sim_context *context, struct sim_function **out);

#endif
