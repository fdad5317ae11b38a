/* The figures that pass between the ledger, NVML and the log. docs/log-format.md defines them. */
#ifndef VP_BASE_FIGURES_H
#define VP_BASE_FIGURES_H

#include "base/gauges.h"

#include <stdbool.h>
#include <stdint.h>

#define VP_GAUGE_FIELD(name, ...) uint64_t name;

/* `driver_idle` may wrap: read it with vp_driver_idle. */
struct vp_gauges {
    VP_GAUGES(VP_GAUGE_FIELD)
    uint64_t stranded; /* owned only because the driver refused to take it back */
};

#define VP_UNMEASURED UINT64_MAX

/* What the driver counts beyond owned bytes. Each size may be VP_UNMEASURED. */
struct vp_untracked {
    uint64_t bytes;
    uint64_t contexts, code; /* parts of it */
    bool of_process;         /* else of the whole device */
};

struct vp_peaks {
    VP_PEAKS(VP_GAUGE_FIELD)
};

struct vp_memory_counts {
    uint64_t allocs;
    uint64_t frees;
    uint64_t pool_hits;
    uint64_t driver_allocs;
    uint64_t ooms;
    uint64_t oom_errors;
    uint64_t additional_owned_bytes;
    uint64_t newly_mapped_bytes;
};

enum vp_direction {
    VP_H2D,
    VP_D2H,
    VP_D2D,
    VP_P2P,
    VP_MEMSET,
    VP_DIRECTIONS
};

/* What NVML tells of a whole device. Each is a double, and NAN when unknown. */
enum vp_card_figure {
    VP_CARD_UTILIZATION,
    VP_CARD_MEMORY_BUSY,
    VP_CARD_DRAM_BANDWIDTH,
    VP_CARD_PCIE_TX,
    VP_CARD_PCIE_RX,
    VP_CARD_NVLINK_TX,
    VP_CARD_NVLINK_RX,
    VP_CARD_USED_BYTES,
    VP_CARD_FIGURES
};

static inline uint64_t vp_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t vp_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t vp_driver_idle(const struct vp_gauges *gauges)
{
    return gauges->driver_idle > INT64_MAX ? 0 : gauges->driver_idle;
}

/* Stops at UINT64_MAX. */
static inline uint64_t vp_product(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* a - b, or 0. */
static inline uint64_t vp_excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

#endif
