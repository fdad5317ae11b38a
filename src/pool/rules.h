/* What both pools' rules for a good neighbour share. docs/pool.md states them. */
#ifndef VP_POOL_RULES_H
#define VP_POOL_RULES_H

#include "base/granule.h"
#include "base/options.h"

#define VP_CACHE_ALLOWANCE (256 * VP_MIB)

/* A program that frees most of what the card has for it may be making way for another. */
static inline bool vp_burst_makes_way(uint64_t burst_bytes, uint64_t room_bytes)
{
    return burst_bytes > room_bytes / 2;
}

#endif
