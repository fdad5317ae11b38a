/* A device's figures from NVML, which is optional. After vp_nvml_load, one thread calls the rest.
 */
#ifndef VP_DRIVER_NVML_CARD_H
#define VP_DRIVER_NVML_CARD_H

#include "base/oom.h"

#include <stdbool.h>

/* Bytes over PCIe since the last reading, sent and received. NVML's own totals have 32 bits. */
struct vp_pcie_count {
    int64_t wrap_ns; /* 0 if the totals are not used */
    int64_t read_at, counted_ns;
    uint32_t totals[2];
    uint64_t bytes[2];
};

/* Starts zeroed. */
struct vp_nvml_card {
    void *handle;
    void *counters[2]; /* the GPU's performance monitor: the last sample, and room for the next */
    bool counters_primed;
    int64_t nvlink_read_at[2];
    uint64_t nvlink_kib[2];
    struct vp_pcie_count pcie;
};

bool vp_nvml_load(void);

/* Can take seconds. */
bool vp_nvml_start(void);

bool vp_nvml_find(const char *uuid, struct vp_nvml_card *card);

/* Memory in use, or VP_UNMEASURED. A card that was not found is accepted. */
uint64_t vp_nvml_device_bytes(const struct vp_nvml_card *card);

/* The same for this process, which owns so many bytes; and what the others hold. */
uint64_t vp_nvml_process_bytes(const struct vp_nvml_card *card, bool has_context, bool under_mps,
                               uint64_t owned_bytes, struct vp_others *others);

/* A card without a performance monitor must have its PCIe totals read before they can wrap. The
 * first says by when, or INT64_MAX. Rates cover only the time during which that was done. */
int64_t vp_nvml_pcie_due(const struct vp_nvml_card *card);
void vp_nvml_count_pcie(struct vp_nvml_card *card);

/* Leave at least 100 ms between calls; rates need two of them. */
void vp_nvml_read(struct vp_nvml_card *card, double reading[VP_CARD_FIGURES]);

#endif
