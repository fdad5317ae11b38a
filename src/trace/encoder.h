/* Turns sites and their frames into records, each once for every snapshot. The caller locks. */
#ifndef VP_TRACE_ENCODER_H
#define VP_TRACE_ENCODER_H

#include "trace/sink.h"
#include "trace/sites.h"

struct vp_encoder {
    struct vp_sink sink;
    uint32_t epoch; /* raise it to have everything defined again */
    uint32_t last_id;
    size_t length;
    uint8_t body[VP_MOST_BODY_BYTES + VP_WORD];
};

static inline void vp_encode(struct vp_encoder *encoder, uint64_t number)
{
    uint8_t *at = encoder->body + encoder->length;
    for (; number > 0x7f; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    encoder->length = (size_t)(at - encoder->body);
}

static inline uint64_t vp_zigzag(uint64_t difference)
{
    return difference << 1 ^ -(difference >> 63);
}

/* At most PATH_MAX bytes. */
void vp_encode_bytes(struct vp_encoder *encoder, const void *bytes, size_t length);

/* Ends the record, and returns whether the sink took it. */
static inline bool vp_encoder_put(struct vp_encoder *encoder, enum vp_record_type type)
{
    size_t length = encoder->length;
    encoder->length = 0;
    return vp_sink_put(&encoder->sink, type, encoder->body, length);
}

/* Between records. Returns the site's id, or 0 if the sink refused its definition. */
uint32_t vp_encoder_define(struct vp_encoder *encoder, struct vp_site *site, bool with_frames);

#endif
