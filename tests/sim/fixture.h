/* Each test has a process of its own, so it may choose settings before its first driver call. */
#ifndef VP_TESTS_SIM_FIXTURE_H
#define VP_TESTS_SIM_FIXTURE_H

#include "base/clock.h"
#include "base/quantity.h"
#include "sim/vpsim.h"
#include "support/program.h"
#include "support/suite.h"

#include <stdatomic.h>
#include <stdbool.h>

#define OK(call) ck_assert_int_eq(call, CUDA_SUCCESS)
#define FAILS(error, call) ck_assert_int_eq(call, CUDA_ERROR_##error)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#define MARK 0xc0ffee
#define SLOW (20 * VP_MS)

/* Clears the simulator's settings before each test, then asks for two devices. */
void add_fixture(TCase *tests);

void set(const char *name, const char *value);

/* Sets VPSIM_MACHINE to a folder that is deleted after the tests. */
const char *share_machine(void);

/* Collects standard error from now until the text is asked for. */
void listen_to_errors(void);
const char *errors_heard(void);

/* A kernel that runs from before gate_close returns until gate_open. */
atomic_uint *gate_close(CUstream stream);
void gate_open(atomic_uint *gate);

CUevent mark(CUstream stream);
void *pinned(size_t bytes);
struct vpsim_memory counted(int device);
size_t free_bytes(void);

/* Runs the call on a new thread, with the caller's context current. */
CUresult on_other_thread(CUresult (*call)(void));

CUmemAllocationProp on_device(int device);
CUmemGenericAllocationHandle create(size_t bytes, int device);
CUdeviceptr map(CUmemGenericAllocationHandle handle, size_t bytes);
void allow(CUdeviceptr base, size_t bytes, int device, CUmemAccess_flags rights);

/* Runs vp_fill on one word to its end. */
CUresult kernel_writes(CUdeviceptr address);

#endif
