/* The driver's life in a process: its lock, its threads, cuInit, fork and exit. */
#include "sim/driver/work.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

_Thread_local struct sim_thread sim_thread;
struct sim_settings sim_settings;
struct sim_machine sim_machine;
struct sim_process *sim_process;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t thread_key;
static bool settings_good;
static atomic_bool started, exiting;

/* The kernel zeroes this flag in a child, also of a raw clone. */
static bool *_Atomic in_parent;

static bool forked(void)
{
    const bool *flag = in_parent;
    return flag && !*flag;
}

/* A child has one thread, and a lock that some other may have held. */
void sim_lock(void)
{
    if (forked())
        return;
    pthread_mutex_lock(&lock);
    if (!sim_settings.cards) {
        settings_good = sim_settings_read(&sim_settings);
        settings_good &= sim_faults_read();
    }
}

void sim_unlock(void)
{
    if (!forked())
        pthread_mutex_unlock(&lock);
}

void sim_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

void sim_sleep(pthread_cond_t *condition, int64_t until)
{
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    struct timespec time = {until / VP_SECOND, until % VP_SECOND};
    if (until)
        pthread_cond_timedwait(condition, &lock, &time);
    else
        pthread_cond_wait(condition, &lock);
    pthread_setcancelstate(cancellation, NULL);
}

static void *or_abort(void *memory)
{
    if (memory)
        return memory;
    sim_say("the host is out of memory");
    abort();
}

void *sim_new(size_t bytes)
{
    return or_abort(calloc(1, bytes));
}

void *sim_resize(void *memory, size_t bytes)
{
    return or_abort(realloc(memory, bytes));
}

CUresult sim_driver_state(void)
{
    if (!started || forked())
        return CUDA_ERROR_NOT_INITIALIZED;
    return exiting ? CUDA_ERROR_DEINITIALIZED : CUDA_SUCCESS;
}

__attribute__((destructor)) static void note_exit(void)
{
    exiting = true;
}

bool sim_thread_start(void *(*body)(void *), const char *name)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, body, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        sim_say("cannot start a thread: %s", strerror(error));
        return false;
    }
    pthread_setname_np(thread, name);
    pthread_detach(thread);
    return true;
}

static void end_thread(void *unused)
{
    (void)unused;
    if (sim_driver_state())
        return;
    sim_lock();
    while (sim_thread.depth)
        sim_context_pop();
    sim_streams_end_thread();
    sim_unlock();
}

void sim_thread_enrol(void)
{
    static uint64_t last_id;
    if (sim_thread.id)
        return;
    sim_thread.id = ++last_id;
    pthread_setspecific(thread_key, &sim_thread);
}

static bool watch_for_forks(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    bool *flag = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (flag == MAP_FAILED || madvise(flag, page, MADV_WIPEONFORK)) {
        sim_say("cannot map a page with MADV_WIPEONFORK, which needs Linux 4.14");
        return false;
    }
    *flag = true;
    in_parent = flag;
    return true;
}

static CUresult start(void)
{
    if (!settings_good)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = sim_devices_start();
    if (result)
        return result;
    if (!sim_machine_open(sim_settings.machine, &sim_machine) || !watch_for_forks() ||
        pthread_key_create(&thread_key, end_thread) || !sim_work_start_threads())
        return CUDA_ERROR_OPERATING_SYSTEM;
    started = true;
    return CUDA_SUCCESS;
}

/* Threads run our code from now on, so dlclose must not unload it. The loader's lock may be held
 * by a constructor that wants ours. */
static void stay_loaded(void)
{
    sim_unlock();
    Dl_info self;
    if (dladdr(&lock, &self))
        dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    sim_lock();
}

CUresult sim_cuInit(unsigned flags)
{
    static bool tried;
    static CUresult result;
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (!tried) {
        tried = true;
        result = start();
        stay_loaded();
    }
    return result ? result : sim_driver_state();
}

CUresult sim_cuDriverGetVersion(int *version)
{
    return SIM_ANSWER(version, sim_settings.driver_version);
}

SIM_EXPORT const char *vpsim_version(void)
{
    return VP_VERSION;
}

SIM_EXPORT struct sim_cards *vpsim_cards(void)
{
    return started ? sim_machine.cards : NULL;
}
