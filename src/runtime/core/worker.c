#include "runtime/core/worker.h"

#include "base/futex.h"
#include "runtime/core/process.h"

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

static void *thread_main(void *self)
{
    struct vp_worker *worker = self;
    vp_hook_depth = 1;
    prctl(PR_SET_NAME, worker->name);
    worker->run(worker);
    vp_set_and_wake(&worker->running, false);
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
    vp_wait_while(&worker->stopping, false, time);
    return !worker->stopping;
}

void vp_worker_ask_to_stop(struct vp_worker *worker)
{
    vp_set_and_wake(&worker->stopping, true);
}

void vp_worker_wait(struct vp_worker *worker, int64_t deadline)
{
    vp_wait_while(&worker->running, true, deadline);
}
