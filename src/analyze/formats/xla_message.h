/* Decodes XLA's messages within a budget, since two bytes of a file can ask for a hundred. */
#ifndef VP_ANALYZE_FORMATS_XLA_MESSAGE_H
#define VP_ANALYZE_FORMATS_XLA_MESSAGE_H

#include "analyze/formats/formats.h"

#include <xla.pb-c.h>

/* Bytes that may still be allocated. Freeing gives none back, so it bounds the time too. */
struct vp_xla_budget {
    uint64_t left;
    bool ran_out;
};

bool vp_xla_claims(struct vp_content content);

/* An HloProto that has an assignment, and no module if the file was bare. Or NULL, with a problem
 * in the model. What is left of the budget is for its tuple shapes. */
Xla__Hlo *vp_xla_decode(struct vp_content content, struct vp_model *model,
                        struct vp_xla_budget *budget);

/* NULL if it is damaged or over the budget. */
Xla__Shape *vp_xla_decode_shape(ProtobufCBinaryData data, struct vp_xla_budget *budget);

/* Frees what either gave. */
void vp_xla_release(void *message);

#endif
