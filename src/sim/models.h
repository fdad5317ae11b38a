/* The cards that the simulator can be. */
#ifndef VP_SIM_MODELS_H
#define VP_SIM_MODELS_H

#include <stdbool.h>
#include <stdint.h>

/* Rates are in GB/s, which is bytes a nanosecond. */
struct vpsim_model {
    const char *key;  /* "h100" */
    const char *name; /* what the driver reports */
    uint64_t memory_bytes;
    int major, minor; /* compute capability */
    int multiprocessors;
    int memory_gb_s;
    int pcie_gb_s;   /* each way */
    int nvlink_gb_s; /* each way; 0 without NVLink */
};

/* A card's name, or a memory size from 2 MiB to 1 TiB, which gives an h100 of that size. */
bool vpsim_model_find(const char *name_or_size, struct vpsim_model *out);

/* "h100, h200, ...", for messages. */
const char *vpsim_model_names(void);

#endif
