/* All that derives from the list of functions: the exports, lookups, call counts and faults. */
#include "sim/driver/work.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define FIRST_PER_THREAD_VERSION 7000

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, types and lists */

/* Each expands `each` for a function's own name and for its twin's, if it has one. */
#define NAMES_ONE(each, name, ...) each(name, false, __VA_ARGS__)
#define NAMES_PTDS(each, name, ...)                                                                \
    each(name, false, __VA_ARGS__) each(name##_ptds, true, __VA_ARGS__)
#define NAMES_PTSZ(each, name, ...)                                                                \
    each(name, false, __VA_ARGS__) each(name##_ptsz, true, __VA_ARGS__)

/* The types T, U become "T a2, U a1" or "a2, a1". */
#define PICK(a, b, c, d, e, f, g, h, i, j, k, l, chosen, ...) chosen
#define NAMED(f, ...)                                                                              \
    PICK(__VA_ARGS__, N12, N11, N10, N9, N8, N7, N6, N5, N4, N3, N2, N1, )(f, __VA_ARGS__)
#define N1(f, type) f(type, a1)
#define N2(f, type, ...) f(type, a2), N1(f, __VA_ARGS__)
#define N3(f, type, ...) f(type, a3), N2(f, __VA_ARGS__)
#define N4(f, type, ...) f(type, a4), N3(f, __VA_ARGS__)
#define N5(f, type, ...) f(type, a5), N4(f, __VA_ARGS__)
#define N6(f, type, ...) f(type, a6), N5(f, __VA_ARGS__)
#define N7(f, type, ...) f(type, a7), N6(f, __VA_ARGS__)
#define N8(f, type, ...) f(type, a8), N7(f, __VA_ARGS__)
#define N9(f, type, ...) f(type, a9), N8(f, __VA_ARGS__)
#define N10(f, type, ...) f(type, a10), N9(f, __VA_ARGS__)
#define N11(f, type, ...) f(type, a11), N10(f, __VA_ARGS__)
#define N12(f, type, ...) f(type, a12), N11(f, __VA_ARGS__)
#define PARAMETER(type, name) type name
#define ARGUMENT(type, name) name

enum needs {
    NOTHING,
    DRIVER,
    POOLS,
    CONTEXT
};

enum {
#define EACH(name, ...) ID_##name,
#include "sim/driver/every_name.def"
    FUNCTION_COUNT
};

struct function {
    const char *name;
    void (*address)(void);
    int since;
    bool per_thread;
    enum needs needs;
};

static const struct function functions[FUNCTION_COUNT];

static struct tally {
    uint64_t calls;
    int skip, failures, error;
    bool blocks;                     /* until the device is idle */
    const struct sim_thread *victim; /* NULL for any thread */
    int64_t delay_ns;
} tallies[FUNCTION_COUNT];

static CUresult admit(int id)
{
    const struct function *function = &functions[id];
    struct tally *tally = &tallies[id];
    tally->calls++;
    bool is_victim = !tally->victim || tally->victim == &sim_thread;
    if (is_victim && tally->skip) {
        tally->skip--;
    } else if (is_victim && tally->failures) {
        tally->failures -= tally->failures > 0;
        return (CUresult)tally->error;
    }
    if (function->since > sim_settings.driver_version)
        return CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER;
    if (function->needs == NOTHING)
        return CUDA_SUCCESS;
    CUresult result = sim_thread.in_host_function ? CUDA_ERROR_NOT_PERMITTED : sim_driver_state();
    if (result)
        return result;
    sim_thread_enrol();
    sim_work_advance();
    if (function->needs == POOLS && !sim_settings.pools)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (tally->blocks && sim_current())
        sim_drain(sim_current()->home, sim_context_related);
    struct sim_context *context;
    return function->needs == CONTEXT ? sim_context_find(NULL, &context) : CUDA_SUCCESS;
}

static CUresult enter(int id, int *saved_errno)
{
    *saved_errno = errno;
    sim_lock();
    int64_t delay_ns = tallies[id].delay_ns;
    if (delay_ns) {
        sim_unlock();
        vp_clock_sleep(delay_ns);
        sim_lock();
    }
    sim_thread.function = functions[id].name;
    sim_thread.per_thread = functions[id].per_thread;
    return admit(id);
}

static CUresult leave(CUresult result, int saved_errno)
{
    sim_unlock();
    sim_streams_end_call();
    errno = saved_errno;
    return result;
}

CUresult sim_refuse(const char *what)
{
    sim_say("%s is not simulated%s%s", sim_thread.function, *what ? " " : "", what);
    return CUDA_ERROR_NOT_SUPPORTED;
}

#define DEFINE(declarator, name, call)                                                             \
    SIM_EXPORT CUresult declarator                                                                 \
    {                                                                                              \
        int saved_errno;                                                                           \
        CUresult refusal = enter(ID_##name, &saved_errno);                                         \
        return leave(refusal ? refusal : call, saved_errno);                                       \
    }

#define WRAP(name, per_thread, body, ...)                                                          \
    SIM_EXPORT CUresult name(__VA_ARGS__);                                                         \
    DEFINE(name(NAMED(PARAMETER, __VA_ARGS__)), name, body(NAMED(ARGUMENT, __VA_ARGS__)))
#define FUNCTION(name, since, needs, twin, ...) NAMES_##twin(WRAP, name, sim_##name, __VA_ARGS__)
#define SAME_AS(other, name, since, needs, twin, ...)                                              \
    NAMES_##twin(WRAP, name, sim_##other, __VA_ARGS__)
#define NO_ARGUMENTS(name, since, needs) DEFINE(name(void), name, sim_##name())
#include "sim/driver/functions.def"

/* A function that reads no argument need not know their types. */
#define STUB(name, ...)                                                                            \
    SIM_EXPORT CUresult refuse_##name(void) __asm__(#name);                                        \
    DEFINE(refuse_##name(void), name, sim_refuse(""))
#define REFUSED(name, since, twin) NAMES_##twin(STUB, name, )
#include "sim/driver/refused.def"

static const struct function functions[FUNCTION_COUNT] = {
#define EACH(name, per_thread, since, needs, prefix)                                               \
    {#name, (void (*)(void))prefix##name, since, per_thread, needs},
#include "sim/driver/every_name.def"
};

/* NOLINTEND(bugprone-macro-parentheses) */

static struct tally *tally_of(const char *name)
{
    for (int id = 0; name && id < FUNCTION_COUNT; id++)
        if (!strcmp(functions[id].name, name))
            return &tallies[id];
    return NULL;
}

/* A name is looked up without its suffixes. The newest version that the caller knows wins, and of
 * two twins, the later in the list is the per-thread one. */
static const struct function *look_up(const char *symbol, int version, bool per_thread, bool *known)
{
    const struct function *best = NULL;
    size_t length = strlen(symbol);
    per_thread &= version >= FIRST_PER_THREAD_VERSION;
    for (const struct function *f = functions; f < functions + FUNCTION_COUNT; f++) {
        if (strncmp(f->name, symbol, length) || strcspn(f->name, "_") != length ||
            f->since > sim_settings.driver_version)
            continue;
        *known = true;
        if (f->since <= version && (per_thread || !f->per_thread) &&
            (!best || f->since >= best->since))
            best = f;
    }
    return best;
}

CUresult sim_cuGetProcAddress_v2(const char *symbol, void **out, int version, cuuint64_t flags,
                                 CUdriverProcAddressQueryResult *status)
{
    if (!symbol || !out || version > sim_settings.driver_version ||
        flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
        return CUDA_ERROR_INVALID_VALUE;
    bool known = false;
    const struct function *found =
        look_up(symbol, version, flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, &known);
    *out = found ? (void *)found->address : NULL;
    if (status)
        *status = found   ? CU_GET_PROC_ADDRESS_SUCCESS
                  : known ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                          : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult sim_cuGetProcAddress(const char *symbol, void **out, int version, cuuint64_t flags)
{
    CUresult result = sim_cuGetProcAddress_v2(symbol, out, version, flags, NULL);
    return result || *out ? result : CUDA_ERROR_NOT_FOUND;
}

static bool plan_fault(const char *function, int skip, int count, int error,
                       const struct sim_thread *victim)
{
    struct tally *tally = tally_of(function);
    if (!tally || skip < 0 || count < -1 || (count && error <= 0))
        return false;
    *tally =
        (struct tally){tally->calls, skip, count, error, tally->blocks, victim, tally->delay_ns};
    return true;
}

/* FUNCTION[:SKIP[:COUNT[:ERROR]]] */
static bool read_fault(char *rest)
{
    int skip = 0, count = -1, error = CUDA_ERROR_UNKNOWN;
    const char *function = strsep(&rest, ":");
    if (rest && !sim_parse_int(strsep(&rest, ":"), 0, INT_MAX, &skip))
        return false;
    if (rest && !sim_parse_int(strsep(&rest, ":"), -1, INT_MAX, &count))
        return false;
    if (rest && !sim_parse_int(rest, 1, INT_MAX, &error) && !sim_error_named(rest, &error))
        return false;
    return plan_fault(function, skip, count, error, NULL);
}

static bool read_blocker(char *function)
{
    struct tally *tally = tally_of(function);
    if (tally)
        tally->blocks = true;
    return tally;
}

static bool read_list(const char *name, bool (*read_entry)(char *), const char *expected)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return true;
    size_t size = strlen(text) + 1;
    char *copy = memcpy(sim_new(size), text, size);
    bool good = true;
    for (char *rest = copy; rest && good;)
        good = read_entry(strsep(&rest, ","));
    free(copy);
    if (!good)
        sim_say("cannot read %s=\"%.200s\": expected %s", name, text, expected);
    return good;
}

bool sim_faults_read(void)
{
    bool good = read_list("VPSIM_FAIL", read_fault,
                          "FUNCTION[:SKIP[:COUNT[:ERROR]]],... with exported names, as in "
                          "cuMemAlloc_v2:10:1:CUDA_ERROR_OUT_OF_MEMORY");
    return read_list("VPSIM_BLOCKING", read_blocker,
                     "exported names with commas between, as in cuStreamCreate,cuMemUnmap") &&
           good;
}

SIM_EXPORT int vpsim_fail(const char *function, int skip, int count, int error)
{
    sim_lock();
    bool planned = plan_fault(function, skip, count, error, NULL);
    sim_unlock();
    return planned ? 0 : -1;
}

SIM_EXPORT int vpsim_fail_here(const char *function, int skip, int count, int error)
{
    sim_lock();
    bool planned = plan_fault(function, skip, count, error, &sim_thread);
    sim_unlock();
    return planned ? 0 : -1;
}

SIM_EXPORT int vpsim_delay(const char *function, int64_t ns)
{
    sim_lock();
    struct tally *tally = ns >= 0 ? tally_of(function) : NULL;
    if (tally)
        tally->delay_ns = ns;
    sim_unlock();
    return tally ? 0 : -1;
}

SIM_EXPORT uint64_t vpsim_calls(const char *function)
{
    sim_lock();
    const struct tally *tally = tally_of(function);
    uint64_t calls = tally ? tally->calls : 0;
    sim_unlock();
    return calls;
}
