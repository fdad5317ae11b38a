/* What the simulated libcuda.so.1 exports beside the driver API, for tests. Programs that also
 * run on a real driver look these up with dlsym. All may be called from any thread. */
#ifndef VP_SIM_VPSIM_H
#define VP_SIM_VPSIM_H

#include <stdint.h>

/* The simulator's own count, for this process and one device. */
struct vpsim_memory {
    uint64_t owned_bytes;    /* physical memory made here and kept alive here, each byte once */
    uint64_t mapped_bytes;   /* addresses with device memory behind them; aliases and imports too */
    uint64_t imported_bytes; /* the part of mapped_bytes that is owned elsewhere */
    uint64_t peak_owned_bytes;
    uint64_t pinned_host_bytes, managed_bytes; /* by the context that was current */
};

/* Its presence is how the library and the command know that a run is simulated. */
const char *vpsim_version(void);

void vpsim_memory(int device, struct vpsim_memory *out);

/* Calls so far of an exported function, such as "cuMemAlloc_v2". */
uint64_t vpsim_calls(const char *function);

/* How often this thread has waited for the device, whether or not there was work to wait for: in
 * cuMemFree, a synchronization, or a copy or memset that returns only when it has ended. */
uint64_t vpsim_waits(void);

/* After `skip` more calls, the next `count` (-1: all) fail with `error` and have no effect.
 * Returns 0, or -1 if there is no such function. */
int vpsim_fail(const char *function, int skip, int count, int error);

/* Likewise, but only this thread's calls count and fail. */
int vpsim_fail_here(const char *function, int skip, int count, int error);

/* The current context's calls fail with `error` until it ends, as after a kernel's fault or the
 * termination of an MPS client. Returns 0, or -1 without a context. */
int vpsim_fail_context(int error);

/* Each later call first sleeps, as if its thread had lost the processor. Returns as above. */
int vpsim_delay(const char *function, int64_t ns);

/* For the Python shim: waits for all queued work, then reads or writes device memory, which no
 * count or log shows. Returns 0, or -1 if the range is not all memory. */
int vpsim_read(uint64_t address, void *out, uint64_t size);
int vpsim_write(uint64_t address, const void *bytes, uint64_t size);

/* Events and streams that exist now. */
uint64_t vpsim_live_events(void);
uint64_t vpsim_live_streams(void);

/* From the simulated libnvidia-ml.so.1: its calls about a card so far, and those among them that
 * listed processes. */
uint64_t vpsim_nvml_calls(void);
uint64_t vpsim_nvml_listings(void);

#endif
