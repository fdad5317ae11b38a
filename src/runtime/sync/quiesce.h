/* Brings the whole program's use of its devices to a stop. */
#ifndef VP_RUNTIME_SYNC_QUIESCE_H
#define VP_RUNTIME_SYNC_QUIESCE_H

#include <stdint.h>

enum vp_quiet {
    VP_QUIET_REACHED, /* the call gate is closed and empty, and all work has ended */
    VP_QUIET_CAPTURING,
    VP_QUIET_BUSY,
    VP_QUIET_BROKEN /* a context reports an error */
};

/* With any other result than the first, the program runs on. */
enum vp_quiet vp_quiesce(int64_t timeout_ns);

#endif
