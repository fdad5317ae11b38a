/* Each case is a plain CUDA program that knows nothing of vrampool, and prints nothing that varies
 * from run to run. Its output must be the same with and without the preload, on any driver. */
#ifndef VP_TESTS_CONFORMANCE_H
#define VP_TESTS_CONFORMANCE_H

#include "support/program.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define SMALL (4 * KIB)
#define LARGE (4 * MIB)
#define MARK 0xC0FFEEU
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Longer than the shortest decay that the cases are run with, so that our thread gets its turn. */
#define PAUSE_MS 80

struct test_case {
    const char *name;
    void (*run)(void);
    struct test_case *next;
};
void register_case(struct test_case *test_case);

#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static struct test_case entry = {#name, name, NULL};                                       \
        register_case(&entry);                                                                     \
    }                                                                                              \
    static void name(void)

/* A call whose result is part of the output. */
#define SHOW(call) show(#call, call)
CUresult show(const char *what, CUresult result);
void say_whether(const char *claim, bool holds);

/* Ends the case with status 77, because this machine cannot run it. */
_Noreturn void skip(const char *reason);
void need_driver(int version);
void need_devices(int count);
void need_attribute(CUdevice_attribute attribute, const char *name);

/* Makes the device's primary context current, and retains it each time. */
CUcontext use_device(int ordinal);
CUcontext create_context(unsigned flags);
void enable_peer_access(CUcontext peer);

/* Allocates and frees until a pool holds a block of this size. Returns its former address. */
CUdeviceptr leave_idle(size_t bytes);
CUstream new_stream(void);
size_t free_memory(void);
void pause_ms(int ms);

/* A kernel that runs until the gate is opened, or opens by itself after a time. */
struct gate {
    atomic_uint *flags; /* pinned: the kernel has started; it may end */
    int timeout_ms;
    pthread_t opener;
};
#define EXPECT_A_WAIT 100
#define EXPECT_NO_WAIT 20000
#define EXPECT_EITHER 500
void gate_close(struct gate *gate, CUstream stream, int timeout_ms);
/* The same in two steps, since the first, and loading vp_signal_wait, can wait on a GPU. */
void gate_prepare(struct gate *gate, int timeout_ms);
void gate_launch(struct gate *gate, CUfunction kernel, CUstream stream);
/* Says whether what came since the closing waited for the kernel, and opens the gate. */
void gate_open(struct gate *gate, const char *what);

/* Runs on a new thread that has this thread's context current. */
pthread_t start_thread(void (*run)(void *), void *argument);

/* Forks, before CUDA is started. Returns 0 in the parent and 1 in the child. */
int become_two_processes(void);
void send_to_partner(const void *data, size_t bytes, int descriptor);
int receive_from_partner(void *data, size_t bytes);
/* Returns when both processes have called it. */
void meet_partner(void);
void part_from_partner(void);

#endif
