#include "runtime/sync/call_gate.h"

#include "base/clock.h"

#define COUNTERS 64

/* Threads count their calls in different cache lines, so that they do not slow one another. */
static struct counter {
    _Alignas(64) atomic_int calls;
} counters[COUNTERS];

static VP_THREAD_LOCAL struct counter *own;

/* They change under the lock. */
static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_WAKE_UP);
static struct vp_condition changed;
static atomic_bool is_closed, is_cancelled;
static int64_t opens_at;

VP_RARE static void wait_until_open(void)
{
    vp_lock(&lock);
    own->calls--;
    vp_wake_all(&changed);
    while (is_closed && vp_clock_now() < opens_at)
        vp_wait_until(&changed, &lock, opens_at);
    is_closed = false;
    own->calls++;
    vp_unlock(&lock);
}

void vp_call_gate_enter(void)
{
    static atomic_uint threads;
    if (!own)
        own = &counters[threads++ % COUNTERS];
    own->calls++;
    if (is_closed)
        wait_until_open();
}

void vp_call_gate_leave(void)
{
    own->calls--;
    if (is_closed) {
        vp_lock(&lock);
        vp_wake_all(&changed);
        vp_unlock(&lock);
    }
}

static bool is_empty(void)
{
    for (int at = 0; at < COUNTERS; at++) {
        if (counters[at].calls)
            return false;
    }
    return true;
}

bool vp_call_gate_close_until(int64_t deadline)
{
    vp_lock(&lock);
    opens_at = deadline;
    is_closed = true;
    bool was_empty;
    while (!(was_empty = is_empty()) && !is_cancelled && vp_wait_until(&changed, &lock, deadline))
        continue;
    vp_unlock(&lock);
    return was_empty && !is_cancelled;
}

bool vp_call_gate_keep_closed(void)
{
    vp_lock(&lock);
    opens_at = VP_NO_DEADLINE;
    bool stays_closed = is_closed;
    vp_unlock(&lock);
    return stays_closed;
}

static void set(atomic_bool *flag, bool value)
{
    vp_lock(&lock);
    *flag = value;
    vp_wake_all(&changed);
    vp_unlock(&lock);
}

void vp_call_gate_open(void)
{
    set(&is_closed, false);
}

void vp_call_gate_cancel(void)
{
    set(&is_cancelled, true);
}

bool vp_call_gate_is_cancelled(void)
{
    return is_cancelled;
}
