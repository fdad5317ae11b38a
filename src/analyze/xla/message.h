/* Decodes XLA's messages within a budget, since two bytes of a file can ask for a hundred. */
#ifndef VP_ANALYZE_XLA_MESSAGE_H
#define VP_ANALYZE_XLA_MESSAGE_H

#include "analyze/formats/formats.h"

#include <xla.pb-c.h>

/* A message that is still in the file. */
struct vp_xla_bytes {
    const uint8_t *at;
    size_t length;
};

/* Bytes that may still be allocated. Freeing gives none back, so it bounds the time too. */
struct vp_xla_budget {
    uint64_t left;
    bool ran_out;
};

/* False if the budget has run out. */
bool vp_xla_spend(struct vp_xla_budget *budget, uint64_t bytes);

/* NULL if it is damaged or over the budget. */
void *vp_xla_decode(const ProtobufCMessageDescriptor *type, struct vp_xla_bytes message,
                    struct vp_xla_budget *budget);

/* The same, but the budget is not charged: release it soon, and do not ask for it time and again.
 */
void *vp_xla_glance(const ProtobufCMessageDescriptor *type, struct vp_xla_bytes message,
                    struct vp_xla_budget *budget);

void vp_xla_release(void *message);

struct vp_xla_part {
    const char *field; /* NULL ends a list of these */
    bool (*take)(void *self, struct vp_xla_bytes item);
};

/* Hands the items of those fields over undecoded, then glances at the other fields. */
void *vp_xla_split(const ProtobufCMessageDescriptor *type, struct vp_xla_bytes message,
                   const struct vp_xla_part *parts, void *self, struct vp_xla_budget *budget);

bool vp_xla_claims(struct vp_content content);
bool vp_xla_claims_profile(struct vp_content content);
bool vp_xla_is_cut_short(struct vp_content content);

#endif
