/* The call gate. Under VRAMPOOL_POOL=vmm every watched call passes through it, so that a sleep can
 * stop new calls and know when the old ones have returned.
 *
 * A caller first counts itself in and then looks whether the gate is open, while a sleep first
 * closes the gate and then reads the counts. One of the two is sure to see the other. */
#ifndef VP_RUNTIME_SYNC_CALL_GATE_H
#define VP_RUNTIME_SYNC_CALL_GATE_H

#include "runtime/core/process.h"

static inline bool vp_call_gate_is_used(void)
{
    return vp_settings.pool != VP_POOL_CACHE && vp_settings.pool != VP_POOL_OFF;
}

void vp_call_gate_enter(void);
void vp_call_gate_leave(void);

/* The rest is for one thread at a time. Closing returns whether the gate was empty by the deadline.
 * The gate then opens by itself, since running work may need a call that is waiting at it. */
bool vp_call_gate_close_until(int64_t deadline);

/* Keeps it closed past the deadline. Returns false if it has opened since it was closed. */
bool vp_call_gate_keep_closed(void);

void vp_call_gate_open(void);

/* From any thread: a close that is waiting fails at once, and so does each later one. */
void vp_call_gate_cancel(void);
bool vp_call_gate_is_cancelled(void);

#endif
