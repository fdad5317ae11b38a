/* The value of VRAMPOOL_LIMIT. */
#ifndef VP_BASE_LIMIT_SETTING_H
#define VP_BASE_LIMIT_SETTING_H

#include "base/text.h"

#include <stdint.h>

#define VP_LIMITED_DEVICES 64
#define VP_NO_LIMIT UINT64_MAX

/* All zeros is none. */
struct vp_limit {
    uint64_t bytes;
    uint64_t millionths; /* of the card */
};

struct vp_limits {
    struct vp_limit every;
    struct vp_limit of[VP_LIMITED_DEVICES];
};

/* "none", "8G", "50%" or "0=8G,1=50%". Changes nothing if it fails. */
bool vp_limits_parse(const char *text, struct vp_limits *limits);

void vp_limits_json(const struct vp_limits *limits, struct vp_text *out);

/* For a card of that size, or 0 if unknown. VP_NO_LIMIT unless the limit is below the size. */
uint64_t vp_limits_bytes(const struct vp_limits *limits, int ordinal, uint64_t card_bytes);

#endif
