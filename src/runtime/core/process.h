/* What holds for the whole process: the settings, and whether we watch it at all. */
#ifndef VP_RUNTIME_CORE_PROCESS_H
#define VP_RUNTIME_CORE_PROCESS_H

#include "base/lock.h"
#include "base/message.h"
#include "base/options.h"
#include "driver/driver.h"

#include <stdatomic.h>

/* Valid once vp_process_enabled or vp_process_watch has been called. */
extern struct vp_settings vp_settings;

#define VP_DEBUG_SAY(...)                                                                          \
    do {                                                                                           \
        if (vp_settings.verbosity == VP_DEBUG)                                                     \
            vp_say(__VA_ARGS__);                                                                   \
    } while (0)

/* A fork clears it. */
struct vp_process_page {
    atomic_bool is_watched; /* hooks may use our state */
};
extern _Atomic(struct vp_process_page *) vp_process_page;

/* Above 0 inside a hook, and on our own threads. Hooks then only forward. */
extern VP_THREAD_LOCAL int vp_hook_depth;

/* Set when exit has begun, or the driver says that it is shutting down. */
extern atomic_bool vp_exiting;

/* Reads the settings, the first time. */
bool vp_process_enabled(void);

/* For a hook that found the process unwatched. It stays so in a child forked after cuInit. */
bool vp_process_watch(void);

void vp_process_note_driver_started(void);
bool vp_process_saw_driver_start(void);

/* Whether this is the process that started the driver, and no child of it. */
bool vp_process_is_original(void);

#endif
