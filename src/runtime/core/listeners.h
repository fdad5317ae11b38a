/* How a lower layer tells the higher ones of an event, without knowing them. Each list ends with
 * NULL. service/wiring.c defines them all, so it shows who listens, and in what order. */
#ifndef VP_RUNTIME_CORE_LISTENERS_H
#define VP_RUNTIME_CORE_LISTENERS_H

struct vp_device;
struct vp_context;
struct vp_change;

typedef void vp_device_listener(struct vp_device *device);
typedef void vp_context_listener(struct vp_context *context);
typedef void vp_ledger_listener(struct vp_device *device, const struct vp_change *change);

/* Under the setup lock, before any other thread can find the device. The last of them adds it to
 * vp_used_devices. */
extern vp_device_listener *const vp_on_device_added[];

/* Once in the process, when the first device is in use. No lock is held. */
extern vp_device_listener *const vp_on_first_device[];

/* The driver is about to be asked for more of the device's memory. */
extern vp_device_listener *const vp_on_growth[];

/* Under the device's lock. Without a trace, only for changes in what is owned. */
extern vp_ledger_listener *const vp_on_ledger_change[];

/* A context that we can use has started. It is current, and has our streams. */
extern vp_context_listener *const vp_on_context_start[];

/* The steps of a call that may end a context; context_end.h describes them. No table is locked. */
extern vp_context_listener *const vp_on_context_closing[];
extern vp_context_listener *const vp_on_context_closed[];
extern vp_context_listener *const vp_on_context_end[];

#define VP_NOTIFY(listeners, ...)                                                                  \
    for (int listener = 0; (listeners)[listener]; listener++)                                      \
    (listeners)[listener](__VA_ARGS__)

#endif
