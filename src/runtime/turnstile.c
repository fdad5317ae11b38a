#include "runtime/turnstile.h"

#include "base/clock.h"
#include "base/futex.h"

#define LANES 64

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

static void wait_until_open(void)
{
    for (int seen; (seen = state) != OPEN;) {
        int64_t deadline = seen == CLOSED ? opens_at : vp_clock_now() + 3600 * VP_SECOND;
        vp_wait_while(&state, seen, deadline);
        if (seen == CLOSED && vp_clock_now() >= deadline)
            atomic_compare_exchange_strong(&state, &seen, OPEN);
    }
}

void vp_turnstile_enter(void)
{
    static atomic_uint threads;
    if (!own_lane)
        own_lane = &lanes[threads++ % LANES];
    /* Counted first: a sleeper either sees this call, or is seen here. */
    for (own_lane->calls++; state != OPEN; own_lane->calls++) {
        own_lane->calls--;
        wait_until_open();
    }
}

void vp_turnstile_leave(void)
{
    own_lane->calls--;
}

void vp_turnstile_close_until(int64_t deadline)
{
    opens_at = deadline;
    state = CLOSED;
}

bool vp_turnstile_is_empty(void)
{
    for (int lane = 0; lane < LANES; lane++) {
        if (lanes[lane].calls)
            return false;
    }
    return true;
}

bool vp_turnstile_lock(void)
{
    int closed = CLOSED;
    return atomic_compare_exchange_strong(&state, &closed, LOCKED);
}

void vp_turnstile_open(void)
{
    vp_set_and_wake(&state, OPEN);
}
