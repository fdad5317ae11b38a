/* The cards that the simulator can be. */
#ifndef VP_SIM_MODELS_H
#define VP_SIM_MODELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VPSIM_LARGEST_MEMORY (UINT64_C(1) << 40)

/* Rates are in GB/s, which is bytes a nanosecond. */
struct vpsim_model {
    const char *key;  /* "h100" */
    const char *name; /* what the driver reports */
    uint64_t
        memory_bytes; /* the total that CUDA reports, which is less than the card's name says */
    /* What a process is expected to use beyond its allocations, for the context and loaded code.
     * The simulator does not take it. It is 0 where the size was the user's own. */
    uint64_t overhead_bytes;
    int major, minor; /* compute capability */
    int multiprocessors;
    int memory_gb_s;
    int pcie_gb_s;   /* each way */
    int nvlink_gb_s; /* each way; 0 without NVLink */
};

/* Takes a card's name; a memory size from 2 MiB to 1 TiB, which gives an h100 of that size; or
 * both, as in "a100:20G". */
bool vpsim_model_find(const char *name_or_size, struct vpsim_model *out);

/* The named cards, by falling size but for the default, which is first. NULL past the last. */
const struct vpsim_model *vpsim_model_at(size_t index);

/* "h100, b200, ...", for messages. */
const char *vpsim_model_names(void);

#endif
