/* Brings the whole program's use of its devices to a stop. */
#ifndef VP_RUNTIME_SYNC_QUIESCE_H
#define VP_RUNTIME_SYNC_QUIESCE_H

#include <stdatomic.h>
#include <stdint.h>

enum vp_quiet {
    VP_QUIET_REACHED, /* the turnstile is locked and empty, and all work has ended */
    VP_QUIET_CAPTURING,
    VP_QUIET_BUSY,
    VP_QUIET_BROKEN /* a context reports an error */
};

/* With any other result the program runs on. It gives up early when the flag is set. */
enum vp_quiet vp_quiesce(int64_t timeout_ns, const atomic_bool *is_cancelled);

#endif
