/* What the stubs for NVIDIA's libraries share. They compute nothing and allocate no device
 * memory. Each is linked on its own, and has its own copy of this. */
#ifndef VP_SIM_LIBRARIES_LIBRARY_H
#define VP_SIM_LIBRARIES_LIBRARY_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define SIM_EXPORT __attribute__((visibility("default")))

/* Declares and begins an exported function, which has no header of ours. */
#define SIM_API(type, name, ...)                                                                   \
    SIM_EXPORT type name(__VA_ARGS__);                                                             \
    type name(__VA_ARGS__)

#define SIM_UNUSED __attribute__((unused))
#define SIM_IGNORED(name) const void *name SIM_UNUSED

/* The simulated driver's handle. With any other driver it is NULL, after a message: on a real GPU
 * a stub would give wrong results in silence. */
void *sim_library_driver(void);

/* Says that the function is not simulated, and returns the status. */
int sim_library_refuse(const char *function, int status);

/* A handle of cuBLAS's or cuDNN's. */
struct sim_handle {
    void *stream;
    int pointer_mode, math_mode;
};

/* These return 0, or SIM_FAILED, which is no library's code for success. */
#define SIM_FAILED 1
#define SIM_DESCRIPTOR_BYTES 128
int sim_descriptor_create(void **out);
int sim_stream_work(void *stream);
int sim_handle_work(const struct sim_handle *handle);

#define SIM_STORE(out, value) ((out) ? (*(out) = (value), 0) : SIM_FAILED)

#endif
