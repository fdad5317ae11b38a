/* Every copy, whatever function asked for it, is a box of bytes between two ends. */
#ifndef VP_SIM_DRIVER_COPY_H
#define VP_SIM_DRIVER_COPY_H

#include "sim/driver/memory.h"

struct sim_copy_end {
    CUmemorytype type;
    uint64_t address;     /* or the array's handle */
    uint64_t x, y, z;     /* x in bytes */
    uint64_t pitch, rows; /* not for arrays */
};

struct sim_copy {
    struct sim_copy_end to, from;
    uint64_t width, height, depth; /* width in bytes */
};

/* All of the copies or none; on a failure, *failed (if not NULL) is the index of the bad one. */
CUresult sim_copies_async(const struct sim_copy *copies, size_t count, CUstream stream,
                          size_t *failed);

/* On the default stream. Only a copy between devices returns before it has ended. */
CUresult sim_copy_sync(const struct sim_copy *copy);

/* Whether the program has asked that calls without "Async" on this address wait. */
bool sim_memops_wait(const struct sim_context *context, uint64_t address);

/* The offset of the end of a box from its start; false if that is absurd. */
bool sim_box_reach(uint64_t width, uint64_t height, uint64_t pitch, uint64_t *out);

static inline int64_t sim_transfer_ns(uint64_t bytes, int gb_s)
{
    return (int64_t)((bytes + (uint64_t)gb_s - 1) / (uint64_t)gb_s);
}

#endif
