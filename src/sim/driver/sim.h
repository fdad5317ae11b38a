/* The core of the simulated driver: calls, handles, devices and contexts.
 *
 * One lock guards everything. The body of a driver function runs with it held, and it is dropped
 * only to wait for work; what was found by handle or address before a wait may be gone after. */
#ifndef VP_SIM_DRIVER_SIM_H
#define VP_SIM_DRIVER_SIM_H

#define __CUDA_API_VERSION_INTERNAL /* NOLINT: declares every version under its own name */
#include <cuda.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "sim/driver/newer.h"
#include "sim/machine.h"
#include "sim/vpsim.h"

#define SIM_EXPORT __attribute__((visibility("default")))
#define SIM_COUNT(array) (sizeof(array) / sizeof *(array))
#define SIM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SIM_MAX(a, b) ((a) > (b) ? (a) : (b))

/* The bodies: sim_cuMemAlloc_v2 and so on. */
#define FUNCTION(name, since, needs, twin, ...) CUresult sim_##name(__VA_ARGS__);
#define SAME_AS(...)
#define NO_ARGUMENTS(name, since, needs) CUresult sim_##name(void);
#include "sim/driver/functions.def"

/* Calls (process.c, calls.c) */

#define SIM_CONTEXT_STACK 64

struct sim_thread {
    const char *function; /* being called */
    bool per_thread;      /* by its _ptds or _ptsz name */
    bool in_host_function;
    uint64_t id, waits;
    CUstreamCaptureMode capture_mode;
    int depth;
    struct sim_context *stack[SIM_CONTEXT_STACK];
};

extern _Thread_local struct sim_thread sim_thread;
extern struct sim_settings sim_settings;
extern struct sim_machine sim_machine;
extern struct sim_process *sim_process;

void sim_lock(void);
void sim_unlock(void);

/* Drops the lock until the condition is signalled or the clock says `until`; 0 is never. */
void sim_sleep(pthread_cond_t *condition, int64_t until);
void sim_condition_init(pthread_cond_t *condition);

/* SUCCESS between cuInit and exit, in the process that called it. */
CUresult sim_driver_state(void);
void sim_thread_enrol(void);
bool sim_thread_start(void *(*body)(void *), const char *name);

/* The first zeroes. The process aborts with a message if the host has no memory. */
void *sim_new(size_t bytes) __attribute__((returns_nonnull));
void *sim_resize(void *memory, size_t bytes) __attribute__((returns_nonnull));

/* Says that this use of the function being called is not simulated; gives NOT_SUPPORTED. */
CUresult sim_refuse(const char *what);

bool sim_faults_read(void);
bool sim_error_named(const char *name, int *out);

/* Stores a result, unless the caller gave nowhere to put it. */
#define SIM_ANSWER(out, value) ((out) ? (*(out) = (value), CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE)

static inline uint64_t sim_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* Handles (objects.c). A handle is a number that is looked up, so a stale one is refused, until
 * the next object of its kind is given the same value. A context's objects end in this order. */

enum sim_kind {
    SIM_GRAPH_EXEC,
    SIM_STREAM,
    SIM_EVENT,
    SIM_MODULE,
    SIM_FUNCTION,
    SIM_ARRAY,
    SIM_MIPMAP,
    SIM_GRAPH,
    SIM_LIBRARY,
    SIM_KERNEL,
    SIM_POOL,
    SIM_MEMORY,
    SIM_RESOURCES,
    SIM_GREEN,
    SIM_CONTEXT,
    SIM_KINDS
};

/* The first member of whatever has a handle. */
struct sim_object {
    void *handle;
    struct sim_context *context; /* with which it ends, or NULL */
    void (*destroy)(void *self); /* removes the object */
};

void *sim_object_add(enum sim_kind kind, struct sim_object *object);
void sim_object_remove(struct sim_object *object);
void *sim_object_find(enum sim_kind kind, const void *handle);

/* The next object from *cursor on, which starts at 0. Objects may be removed meanwhile. */
void *sim_object_next(enum sim_kind kind, size_t *cursor);
void sim_objects_destroy(const struct sim_context *context);

/* Devices (device.c) */

enum sim_engine {
    SIM_NO_ENGINE,
    SIM_ENGINE_H2D,
    SIM_ENGINE_D2H,
    SIM_ENGINE_P2P,
    SIM_ENGINES
};

struct sim_device {
    int ordinal, card;
    struct sim_context *primary;
    struct sim_pool *default_pool, *current_pool, *graph_pool;
    struct vpsim_memory count;
    int64_t engine_free_at[SIM_ENGINES];
    int64_t kernels_counted_to;
};

CUresult sim_devices_start(void);
struct sim_device *sim_device(CUdevice ordinal); /* or NULL */
struct sim_device *sim_device_of_card(int64_t card);

#define SIM_DOMAINS 2 /* of locality, on each card */

/* The device whose memory a location names, whole or as a locality domain; else NULL. */
struct sim_device *sim_device_at(CUmemLocation location);
int sim_domain_at(CUmemLocation location); /* -1 if it is no locality domain */

static inline CUmemLocation sim_location_of(CUdevice ordinal)
{
    return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal};
}

void sim_device_count(const struct sim_device *device, enum sim_counter counter, uint64_t amount);

/* Takes memory of the card, or gives false. `owned` memory is the program's, not the driver's. */
bool sim_device_take(struct sim_device *device, uint64_t bytes, bool owned);
void sim_device_give(struct sim_device *device, uint64_t bytes, bool owned);

/* Contexts (context.c). The struct is never freed; it is used again with a new id. */

struct sim_context {
    struct sim_object object;
    struct sim_object green;  /* a green context's other handle */
    struct sim_context *home; /* a green context's primary; else itself */
    struct sim_device *device;
    uint64_t id;
    bool active;
    unsigned flags, references;
    CUresult sticky; /* of the home */
    struct sim_stream *legacy;
    struct sim_work *barrier;                  /* from cuCtxWaitEvent */
    struct sim_context *peers[SIM_MOST_CARDS]; /* whose memory it may use, by ordinal */
    size_t limits[CU_LIMIT_MAX];
    uint64_t stack_bytes; /* of the card, for stacks beyond the default size */
    CUfunc_cache cache_config;
    unsigned multiprocessors;
    uint64_t holder; /* the thread that a green context is current on */
    unsigned holds;
};

struct sim_context *sim_context_new(struct sim_device *device);

/* The calling thread's context, which a function that needs one can count on. */
struct sim_context *sim_current(void);

/* NULL means the current one. Gives a failed context's sticky error, and sets *out all the same. */
CUresult sim_context_find(CUcontext handle, struct sim_context **out);

/* Whether `inner` is `outer` or one of its green contexts. */
static inline bool sim_context_covers(const struct sim_context *outer,
                                      const struct sim_context *inner)
{
    return inner == outer || inner->home == outer;
}

/* Whether work in `user` may touch the blocks of `owner`, or the other way round. */
bool sim_context_related(const struct sim_context *owner, const struct sim_context *user);

CUresult sim_context_begin(struct sim_context *context);
void sim_context_end(struct sim_context *context);
void sim_context_pop(void);

#endif
