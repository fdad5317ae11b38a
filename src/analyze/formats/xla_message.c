#include "analyze/formats/xla_message.h"

#include "analyze/labels.h"

#include <stdlib.h>

#define LEAST_BUDGET (UINT64_C(64) << 20)
#define BUDGET_PER_BYTE 32
#define MOST_BUDGET (UINT64_C(4) << 30)
#define MALLOC_OVERHEAD 16
#define CLAIMED_BY_BYTES 512

/* The first byte of field N when it is an integer, and when it has a length. */
#define INTEGER(n) ((n) << 3)
#define SIZED(n) ((n) << 3 | 2)

static bool read_varint(struct vp_content content, size_t *at, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && *at < content.length; shift += 7) {
        uint8_t byte = content.bytes[(*at)++];
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

bool vp_xla_claims(struct vp_content content)
{
    const uint8_t *bytes = content.bytes;
    size_t at = 1;
    uint64_t length;
    if (!read_varint(content, &at, &length) || at == content.length ||
        (bytes[0] != SIZED(1) && bytes[0] != SIZED(3)))
        return false;
    uint8_t key = bytes[at];
    if (key != INTEGER(1) && key != INTEGER(2) && key != SIZED(1) && key != SIZED(2) &&
        key != SIZED(3))
        return false;
    /* SIZED(1) is a line feed, so text that opens with blank lines has come this far. */
    for (at = 0; at < vp_min(content.length, CLAIMED_BY_BYTES); at++) {
        if (bytes[at] < ' ' && (bytes[at] < '\t' || bytes[at] > '\r'))
            return true;
    }
    return false;
}

static bool ends_within_a_field(struct vp_content content)
{
    for (size_t at = 0; at < content.length;) {
        uint8_t key = content.bytes[at++];
        uint64_t length;
        if (key < SIZED(1) || key > SIZED(5) || key % 8 != SIZED(0))
            return false;
        if (!read_varint(content, &at, &length))
            return at == content.length;
        if (length > content.length - at)
            return true;
        at += length;
    }
    return false;
}

static void *take(void *self, size_t bytes)
{
    struct vp_xla_budget *budget = self;
    budget->ran_out |= bytes + MALLOC_OVERHEAD > budget->left;
    if (budget->ran_out)
        return NULL;
    budget->left -= bytes + MALLOC_OVERHEAD;
    return vp_model_allocate(vp_max(bytes, 1));
}

static void give_back(void *self, void *memory)
{
    (void)self;
    free(memory);
}

static void *unpack(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t length,
                    struct vp_xla_budget *budget)
{
    ProtobufCAllocator allocator = {take, give_back, budget};
    return protobuf_c_message_unpack(type, &allocator, length, bytes);
}

Xla__Shape *vp_xla_decode_shape(ProtobufCBinaryData data, struct vp_xla_budget *budget)
{
    return unpack(&xla__shape__descriptor, data.data, data.len, budget);
}

void vp_xla_release(void *message)
{
    ProtobufCAllocator allocator = {take, give_back, NULL};
    protobuf_c_message_free_unpacked(message, &allocator);
}

static Xla__Hlo *unpack_bare(struct vp_content content, struct vp_xla_budget *budget)
{
    Xla__Assignment *assignment =
        unpack(&xla__assignment__descriptor, content.bytes, content.length, budget);
    if (!assignment)
        return NULL;
    Xla__Hlo *hlo = vp_model_allocate(sizeof *hlo);
    xla__hlo__init(hlo);
    hlo->assignment = assignment;
    return hlo;
}

static Xla__Hlo *refuse(struct vp_content content, struct vp_model *model, const char *why)
{
    vp_model_add_problem(model, content.path, VP_UNKNOWN, "%s", why);
    return NULL;
}

Xla__Hlo *vp_xla_decode(struct vp_content content, struct vp_model *model,
                        struct vp_xla_budget *budget)
{
    if (ends_within_a_field(content))
        return refuse(content, model,
                      vp_model_text(model, "this XLA file is cut short, after %s bytes",
                                    vp_label_count((int64_t)content.length).text));

    /* Fields 1 and 3 are in both messages, but what they hold has other types. */
    uint64_t allowed = vp_min(LEAST_BUDGET + BUDGET_PER_BYTE * content.length, MOST_BUDGET);
    *budget = (struct vp_xla_budget){allowed, false};
    Xla__Hlo *hlo = unpack(&xla__hlo__descriptor, content.bytes, content.length, budget);
    if (!hlo && !budget->ran_out) {
        budget->left = allowed;
        hlo = unpack_bare(content, budget);
    }
    if (hlo && hlo->assignment)
        return hlo;
    if (hlo) {
        vp_xla_release(hlo);
        return refuse(content, model,
                      "this XLA module has no buffer assignment; the dump that has one is named "
                      "*after_optimizations.hlo.pb");
    }
    if (budget->ran_out)
        return refuse(content, model,
                      vp_model_text(model,
                                    "decoding this XLA file takes more than the %s of memory "
                                    "allowed for its size",
                                    vp_label_bytes((int64_t)allowed).text));
    return refuse(content, model,
                  "this protobuf file is damaged, or is neither XLA's HloProto nor its "
                  "BufferAssignmentProto");
}
