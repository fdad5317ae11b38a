#include "analyze/formats/xla_message.h"

#include <stdlib.h>
#include <string.h>

#define MALLOC_OVERHEAD 16
#define CLAIMED_BY_BYTES 512

/* The key of field N when it is an integer, and when it has a length. */
#define INTEGER(n) ((n) << 3)
#define SIZED(n) ((n) << 3 | 2)

static bool read_varint(struct vp_xla_bytes message, size_t *at, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && *at < message.length; shift += 7) {
        uint8_t byte = message.at[(*at)++];
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

bool vp_xla_claims(struct vp_content content)
{
    const uint8_t *bytes = content.bytes;
    struct vp_xla_bytes file = {bytes, content.length};
    size_t at = 1;
    uint64_t length;
    if (!read_varint(file, &at, &length) || at == content.length ||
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

bool vp_xla_is_cut_short(struct vp_content content)
{
    struct vp_xla_bytes file = {content.bytes, content.length};
    for (size_t at = 0; at < content.length;) {
        uint8_t key = content.bytes[at++];
        uint64_t length;
        if (key < SIZED(1) || key > SIZED(5) || key % 8 != SIZED(0))
            return false;
        if (!read_varint(file, &at, &length))
            return at == content.length;
        if (length > content.length - at)
            return true;
        at += length;
    }
    return false;
}

bool vp_xla_spend(struct vp_xla_budget *budget, uint64_t bytes)
{
    budget->ran_out |= bytes > budget->left;
    budget->left -= budget->ran_out ? 0 : bytes;
    return !budget->ran_out;
}

static void *take(void *budget, size_t bytes)
{
    return vp_xla_spend(budget, bytes + MALLOC_OVERHEAD) ? vp_model_allocate(vp_max(bytes, 1))
                                                         : NULL;
}

static void give_back(void *self, void *memory)
{
    (void)self;
    free(memory);
}

void *vp_xla_decode(const ProtobufCMessageDescriptor *type, struct vp_xla_bytes message,
                    struct vp_xla_budget *budget)
{
    ProtobufCAllocator allocator = {take, give_back, budget};
    return protobuf_c_message_unpack(type, &allocator, message.length, message.at);
}

void *vp_xla_glance(const ProtobufCMessageDescriptor *type, struct vp_xla_bytes message,
                    struct vp_xla_budget *budget)
{
    uint64_t left = budget->left;
    void *decoded = vp_xla_decode(type, message, budget);
    budget->left = left;
    return decoded;
}

void vp_xla_release(void *message)
{
    ProtobufCAllocator allocator = {take, give_back, NULL};
    protobuf_c_message_free_unpacked(message, &allocator);
}

/* Moves past one field. The value is empty for an integer. */
static bool read_field(struct vp_xla_bytes message, size_t *at, uint64_t *key,
                       struct vp_xla_bytes *value)
{
    uint64_t length = 0, ignored;
    if (!read_varint(message, at, key))
        return false;
    switch (*key % 8) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        if (!read_varint(message, at, &ignored))
            return false;
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (!read_varint(message, at, &length))
            return false;
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        length = sizeof(uint64_t);
        break;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        length = sizeof(uint32_t);
        break;
    default:
        return false;
    }
    if (length > message.length - *at)
        return false;
    *value = (struct vp_xla_bytes){message.at + *at, length};
    *at += length;
    return true;
}

static const struct vp_xla_part *part_for(const ProtobufCMessageDescriptor *type, uint64_t key,
                                          const struct vp_xla_part *parts)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(type, (unsigned)(key >> 3));
    for (; field && key == SIZED(field->id) && parts->field; parts++) {
        if (strcmp(parts->field, field->name) == 0)
            return parts;
    }
    return NULL;
}

void *vp_xla_split(const ProtobufCMessageDescriptor *type, struct vp_xla_bytes message,
                   const struct vp_xla_part *parts, void *self, struct vp_xla_budget *budget)
{
    uint8_t *others = vp_model_allocate(message.length + 1); /* costs only what is written */
    size_t kept = 0;
    bool is_sound = true;
    for (size_t at = 0; is_sound && at < message.length;) {
        size_t start = at;
        uint64_t key;
        struct vp_xla_bytes value;
        is_sound = read_field(message, &at, &key, &value);
        const struct vp_xla_part *part = is_sound ? part_for(type, key, parts) : NULL;
        if (part) {
            is_sound = part->take(self, value);
        } else {
            memcpy(others + kept, message.at + start, at - start);
            kept += at - start;
        }
    }
    void *rest = is_sound ? vp_xla_glance(type, (struct vp_xla_bytes){others, kept}, budget) : NULL;
    free(others);
    return rest;
}
