/* Under VRAMPOOL_POOL=vmm every watched call passes through here, so that a sleep can hold new
 * calls back and know when the old ones have returned. */
#ifndef VP_RUNTIME_SYNC_CALL_GATE_H
#define VP_RUNTIME_SYNC_CALL_GATE_H

#include "runtime/core/process.h"

static inline bool vp_call_gate_is_used(void)
{
    return vp_settings.pool == VP_POOL_VMM;
}

void vp_call_gate_enter(void);
void vp_call_gate_leave(void);

/* The rest is for one thread at a time. A closed turnstile opens by itself at the deadline, since
 * running work may need a call that is held back in order to end. */
void vp_call_gate_close_until(int64_t deadline);
bool vp_call_gate_is_empty(void);

/* For good. Returns false if it has opened since it was closed. */
bool vp_call_gate_lock(void);

/* Once for each closing. */
void vp_call_gate_open(void);

#endif
