/* A device in use: its facts, its ledger and its lock. A record is made on first use and never
 * freed. Other modules keep their own state for a device in arrays, by its ordinal. */
#ifndef VP_RUNTIME_CORE_DEVICE_H
#define VP_RUNTIME_CORE_DEVICE_H

#include "base/clock.h"
#include "base/granule.h"
#include "base/table.h"
#include "ledger/account.h"
#include "runtime/core/errors.h"
#include "runtime/core/listeners.h"
#include "stats/records.h"
#include "trace/writer.h"

/* A set of devices is a mask of their ordinals. */
#define VP_MOST_DEVICES 64
#define VP_ALL_DEVICES UINT64_MAX

/* For the elements of such arrays, so that threads on two devices share no cache line. */
#define VP_OWN_CACHE_LINE __attribute__((aligned(64)))

struct vp_device {
    struct vp_device_facts facts;
    uint64_t bit;

    /* What has been submitted since the last sample. */
    atomic_uint_fast64_t operations, captured, untimed;

    /* The driver's figures match the ledger only while no memory call is in flight. The generation
     * grows as each one ends, and with each change in what is owned. */
    atomic_int calls_in_flight;
    atomic_uint_fast64_t generation;

    /* It guards what follows, and most of what other modules keep for the device. All waits for
     * any of that share the one condition. */
    struct vp_lock lock;
    struct vp_condition changed;
    struct vp_account account;
    struct vp_meter meter;
};

/* Valid once any device is in use. */
extern int vp_driver_version;

extern atomic_uint_fast64_t vp_used_devices;

/* NULL for an ordinal that the driver does not know. The first use starts the log. */
struct vp_device *vp_device_use(CUdevice ordinal);

/* NULL unless it is in use. */
struct vp_device *vp_device_find(CUdevice ordinal);

/* The first used device in the set whose ordinal is higher than that of `after`, if given. */
struct vp_device *vp_device_next(uint64_t set, const struct vp_device *after);

/* 0 if the driver does not know it. */
int vp_device_attribute(CUdevice ordinal, CUdevice_attribute which);

/* These take the device's lock. */
void vp_device_book(struct vp_device *device, const struct vp_change *change);
struct vp_gauges vp_device_gauges(struct vp_device *device);

/* NOLINTBEGIN(bugprone-macro-parentheses): this declares a variable */
#define VP_EACH_DEVICE(device, set)                                                                \
    for (struct vp_device *device = vp_device_next(set, NULL); device;                             \
         device = vp_device_next(set, device))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline uint64_t vp_device_bit(int ordinal)
{
    return ordinal >= 0 && ordinal < VP_MOST_DEVICES ? UINT64_C(1) << ordinal : 0;
}

/* Around a call during which the driver and the ledger may disagree. NULL is accepted. */
static inline void vp_memory_call_begin(struct vp_device *device)
{
    if (device)
        device->calls_in_flight++;
}

static inline void vp_memory_call_end(struct vp_device *device)
{
    if (device) {
        device->generation++;
        device->calls_in_flight--;
    }
}

#endif
