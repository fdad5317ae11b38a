/* The programs that gpu-check measures with. Like the conformance cases, they know nothing of
 * vrampool. A line that begins with "# " holds a figure for gpu-check, and is never compared. */
#ifndef VP_TESTS_PROBES_H
#define VP_TESTS_PROBES_H

#include "conformance/conformance.h"

#define GIB ((size_t)1 << 30)
#define NS_PER_MS 1000000

void figure(const char *name, double value);

/* Prints the figures nvml_process_bytes, nvml_device_bytes and nvml_processes, with -1 for what
 * NVML does not say. After its first call it makes no CUDA call, so it works during a sleep. */
void nvml_figures(void);

/* Returns when gpu-check has looked at the process and answered, or at once with no input. */
void pause_at(const char *step);
/* For a case that works on while gpu-check looks: announces the step, and asks if it has answered.
 */
void announce(const char *step);
bool was_answered(void);

int device_attribute(CUdevice_attribute attribute);
double now_s(void);
CUevent record_event(CUstream stream);
double seconds_between(CUevent first, CUevent second);

struct mapping {
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    size_t bytes;
};
/* Makes a handle at that place and maps it for device 0. It gives the first call's error, if any.
 */
CUresult map_new(CUmemLocationType place, size_t bytes, struct mapping *out);
CUresult map_again(struct mapping *mapping);
void unmap(const struct mapping *mapping);

/* Allocates and frees often enough that the default pool keeps a block of this size. */
void churn(size_t bytes);
CUmemoryPool default_pool(void);
uint64_t reserved_by(CUmemoryPool pool);

#endif
