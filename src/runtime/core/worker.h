/* A background thread that takes none of the program's signals. */
#ifndef VP_RUNTIME_CORE_WORKER_H
#define VP_RUNTIME_CORE_WORKER_H

#include "base/lock.h"

struct vp_worker {
    const char *name;
    void (*run)(struct vp_worker *worker);
    atomic_bool running, stopping;
    struct vp_condition changed;
};

bool vp_worker_start(struct vp_worker *worker);

/* For the worker. Returns false, at once, when it is asked to stop. */
bool vp_worker_sleep_until(struct vp_worker *worker, int64_t time);

void vp_worker_ask_to_stop(struct vp_worker *worker);

/* Has a deadline, because a thread stuck in the driver must not hang the program's exit. */
void vp_worker_wait(struct vp_worker *worker, int64_t deadline);

#endif
