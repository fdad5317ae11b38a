#include "runtime/core/worker.h"

#include "runtime/core/process.h"

#include <signal.h>
#include <sys/prctl.h>

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_WAKE_UP);

static void set(struct vp_worker *worker, atomic_bool *flag, bool value)
{
    vp_lock(&lock);
    *flag = value;
    vp_wake_all(&worker->changed);
    vp_unlock(&lock);
}

static void wait_for(struct vp_worker *worker, const atomic_bool *flag, bool value,
                     int64_t deadline)
{
    vp_lock(&lock);
    while (*flag != value && vp_wait_until(&worker->changed, &lock, deadline))
        continue;
    vp_unlock(&lock);
}

static void *thread_main(void *self)
{
    struct vp_worker *worker = self;
    vp_hook_depth = 1;
    prctl(PR_SET_NAME, worker->name);
    worker->run(worker);
    set(worker, &worker->running, false);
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
    wait_for(worker, &worker->stopping, true, time);
    return !worker->stopping;
}

void vp_worker_ask_to_stop(struct vp_worker *worker)
{
    set(worker, &worker->stopping, true);
}

void vp_worker_wait(struct vp_worker *worker, int64_t deadline)
{
    wait_for(worker, &worker->running, false, deadline);
}
