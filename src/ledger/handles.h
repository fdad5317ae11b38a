/* A process's physical memory handles and their mappings.
 *
 * What adds is booked after the driver's call. What takes away is booked before it, because the
 * driver may hand the same value or address to another thread at once, and is finished after it. */
#ifndef VP_LEDGER_HANDLES_H
#define VP_LEDGER_HANDLES_H

#include "base/ranges.h"
#include "ledger/account.h"

#include <stdbool.h>

#define VP_NO_DEVICE (-1)
#define VP_HANDLE_DEVICES 64
#define VP_PROPERTY_BYTES 32

struct vp_handle;
struct vp_mapping;
struct vp_binding;

/* One device's kept handles, oldest first. */
struct vp_idle_handles {
    struct vp_handle *idle;
    uint64_t idle_bytes;
    struct vp_handle *refused; /* the driver did not take them back, and may yet */
};

struct vp_handles {
    /* Receives every change to a device's gauges. */
    void (*book)(void *self, int device, const struct vp_change *change);
    void *self;
    int64_t (*now)(void); /* needed only if handles are kept */
    struct vp_handle *by_value;
    struct vp_ranges mappings;
    struct vp_idle_handles by_device[VP_HANDLE_DEVICES];
};

/* These return false when there is no memory for the record. Unknown handles are ignored. */
bool vp_handles_create(struct vp_handles *handles, uint64_t value, int device, uint64_t size,
                       struct vp_site *site);
bool vp_handles_create_on_host(struct vp_handles *handles, uint64_t value, int charged_device,
                               uint64_t size, struct vp_site *site);
bool vp_handles_import(struct vp_handles *handles, uint64_t value, int device,
                       struct vp_site *site);
bool vp_handles_map(struct vp_handles *handles, uint64_t value, uint64_t base, uint64_t size);
bool vp_handles_retain(struct vp_handles *handles, uint64_t value, uint64_t address);

/* A multicast object is an import on no device. A binding keeps its memory alive, and is what the
 * object's mappings have behind them. */
bool vp_handles_bind(struct vp_handles *handles, uint64_t multicast, uint64_t offset,
                     uint64_t memory, uint64_t size);
bool vp_handles_bind_range(struct vp_handles *handles, uint64_t multicast, uint64_t offset,
                           uint64_t base, uint64_t size);

/* Each begin needs its finish, which accepts NULL. */
struct vp_handle *vp_handles_begin_release(struct vp_handles *handles, uint64_t value);
void vp_handles_finish_release(struct vp_handles *handles, struct vp_handle *handle, bool done);
struct vp_mapping *vp_handles_begin_unmap(struct vp_handles *handles, uint64_t base, uint64_t size);
void vp_handles_finish_unmap(struct vp_handles *handles, struct vp_mapping *list, bool done);
struct vp_binding *vp_handles_begin_unbind(struct vp_handles *handles, uint64_t multicast,
                                           int device, uint64_t offset, uint64_t size);
void vp_handles_finish_unbind(struct vp_handles *handles, struct vp_binding *list, bool done);

#endif
