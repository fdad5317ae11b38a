#include "runtime/sync/call_gate.h"

#include "base/clock.h"
#include "base/futex.h"
#include "runtime/work/launch.h"

#define PRIVATE_LANES 64 /* for the first threads, which then need no barrier to leave */
#define SHARED_LANES 16
#define LANES (PRIVATE_LANES + SHARED_LANES)

enum {
    OPEN,
    CLOSED,
    LOCKED
};

static atomic_int state;
static _Atomic int64_t opens_at;

/* A cache line each, so that threads do not slow one another. */
static struct lane {
    _Alignas(64) atomic_int calls;
} lanes[LANES];

static VP_THREAD_LOCAL struct lane *own_lane;

VP_RARE static void wait_until_open(void)
{
    for (int seen; (seen = state) != OPEN;) {
        int64_t deadline = seen == CLOSED ? opens_at : vp_clock_now() + 3600 * VP_SECOND;
        vp_wait_while(&state, seen, deadline);
        if (seen == CLOSED && vp_clock_now() >= deadline)
            atomic_compare_exchange_strong(&state, &seen, OPEN);
    }
}

void vp_call_gate_enter(void)
{
    static atomic_uint threads;
    if (!own_lane) {
        unsigned number = threads++;
        own_lane = &lanes[number < PRIVATE_LANES ? number : PRIVATE_LANES + number % SHARED_LANES];
    }
    /* Counted first: a sleeper either sees this call, or is seen here. */
    for (own_lane->calls++; state != OPEN; own_lane->calls++) {
        own_lane->calls--;
        wait_until_open();
    }
}

void vp_call_gate_leave(void)
{
    if (own_lane < lanes + PRIVATE_LANES)
        atomic_store_explicit(&own_lane->calls, 0, memory_order_release);
    else
        own_lane->calls--;
}

void vp_call_gate_close_until(int64_t deadline)
{
    opens_at = deadline;
    vp_launch_detours++;
    state = CLOSED;
}

bool vp_call_gate_is_empty(void)
{
    for (int lane = 0; lane < LANES; lane++) {
        if (lanes[lane].calls)
            return false;
    }
    return true;
}

bool vp_call_gate_lock(void)
{
    int closed = CLOSED;
    return atomic_compare_exchange_strong(&state, &closed, LOCKED);
}

void vp_call_gate_open(void)
{
    vp_launch_detours--;
    vp_set_and_wake(&state, OPEN);
}
