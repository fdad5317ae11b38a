#include "runtime/worker.h"

#include "base/clock.h"
#include "runtime/process.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void wait_while(atomic_int *flag, int value, int64_t deadline)
{
    for (int64_t left; *flag == value && (left = deadline - vp_clock_now()) > 0;) {
        struct timespec span = {left / VP_SECOND, left % VP_SECOND};
        syscall(SYS_futex, flag, FUTEX_WAIT_PRIVATE, value, &span, NULL, 0);
    }
}

static void set_and_wake(atomic_int *flag, int value)
{
    *flag = value;
    syscall(SYS_futex, flag, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

static void *thread_main(void *self)
{
    struct vp_worker *worker = self;
    vp_hook_depth = 1;
    prctl(PR_SET_NAME, worker->name);
    worker->run(worker);
    set_and_wake(&worker->running, false);
    return NULL;
}

bool vp_worker_start(struct vp_worker *worker)
{
    sigset_t all, old_mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &old_mask);
    pthread_t thread;
    worker->running = true;
    bool started = pthread_create(&thread, NULL, thread_main, worker) == 0;
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    if (started)
        pthread_detach(thread);
    else
        worker->running = false;
    return started;
}

bool vp_worker_sleep_until(struct vp_worker *worker, int64_t time)
{
    wait_while(&worker->stopping, false, time);
    return !worker->stopping;
}

void vp_worker_ask_to_stop(struct vp_worker *worker)
{
    set_and_wake(&worker->stopping, true);
}

void vp_worker_wait(struct vp_worker *worker, int64_t deadline)
{
    wait_while(&worker->running, true, deadline);
}
