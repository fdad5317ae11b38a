#include "analyze/xla/message.h"

#include <ctype.h>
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

/* A plane opens with its id and its name. A module has its name first, and a buffer has none. */
bool vp_xla_claims_profile(struct vp_content content)
{
    struct vp_xla_bytes file = {content.bytes, content.length};
    size_t at = 1;
    uint64_t key, ignored;
    if (!vp_xla_claims(content) || content.bytes[0] != SIZED(1) ||
        !read_varint(file, &at, &ignored) || !read_varint(file, &at, &key))
        return false;
    if (key == INTEGER(1) && !(read_varint(file, &at, &ignored) && read_varint(file, &at, &key)))
        return false;
    return key == SIZED(2) && read_varint(file, &at, &ignored) && at < file.length &&
           (file.at[at] == '/' || isupper(file.at[at]));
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

static void release(void *self, void *memory)
{
    (void)self;
    free(memory);
}

void vp_xla_release(void *message)
{
    ProtobufCAllocator allocator = {take, release, NULL};
    protobuf_c_message_free_unpacked(message, &allocator);
}

/* Moves past one field. The value is empty for an integer. */
static bool read_field(struct vp_xla_bytes message, size_t *at, uint64_t *key,
                       struct vp_xla_bytes *value)
{
    uint64_t length = 0, ignored;
    if (!read_varint(message, at, key) || *key < INTEGER(1) || *key > UINT32_MAX)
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

struct sieve {
    const ProtobufCMessageDescriptor *type;
    const struct vp_xla_part *parts;
    void *self;
    uint8_t *kept; /* NULL in the pass that takes the parts and measures the rest */
    size_t kept_length;
};

static const struct vp_xla_part *part_for(const struct vp_xla_part *parts, const char *field)
{
    while (parts && parts->field && strcmp(parts->field, field) != 0)
        parts++;
    return parts && parts->field ? parts : NULL;
}

/* protobuf-c would copy the fields that it does not know, and a constant's value is one of them. */
static bool sift(struct sieve *sieve, struct vp_xla_bytes message)
{
    sieve->kept_length = 0;
    for (size_t at = 0; at < message.length;) {
        size_t start = at;
        uint64_t key;
        struct vp_xla_bytes value;
        if (!read_field(message, &at, &key, &value))
            return false;
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(sieve->type, (unsigned)(key >> 3));
        const struct vp_xla_part *part = field ? part_for(sieve->parts, field->name) : NULL;
        if (part && !sieve->kept && (key != SIZED(field->id) || !part->take(sieve->self, value)))
            return false;
        if (part || !field)
            continue;
        if (sieve->kept)
            memcpy(sieve->kept + sieve->kept_length, message.at + start, at - start);
        sieve->kept_length += at - start;
    }
    return true;
}

static void *unpack_rest(struct sieve sieve, struct vp_xla_bytes message,
                         struct vp_xla_budget *budget)
{
    ProtobufCAllocator allocator = {take, release, budget};
    if (sieve.kept_length == message.length)
        return protobuf_c_message_unpack(sieve.type, &allocator, message.length, message.at);
    sieve.kept = take(budget, sieve.kept_length);
    void *decoded =
        sieve.kept && sift(&sieve, message)
            ? protobuf_c_message_unpack(sieve.type, &allocator, sieve.kept_length, sieve.kept)
            : NULL;
    free(sieve.kept);
    return decoded;
}

void *vp_xla_decode(const ProtobufCMessageDescriptor *type, struct vp_xla_bytes message,
                    struct vp_xla_budget *budget)
{
    struct sieve sieve = {.type = type};
    return sift(&sieve, message) ? unpack_rest(sieve, message, budget) : NULL;
}

void *vp_xla_split(const ProtobufCMessageDescriptor *type, struct vp_xla_bytes message,
                   const struct vp_xla_part *parts, void *self, struct vp_xla_budget *budget)
{
    struct sieve sieve = {.type = type, .parts = parts, .self = self};
    if (!sift(&sieve, message))
        return NULL;
    uint64_t left = budget->left;
    void *rest = unpack_rest(sieve, message, budget);
    budget->left = left;
    return rest;
}

void *vp_xla_glance(const ProtobufCMessageDescriptor *type, struct vp_xla_bytes message,
                    struct vp_xla_budget *budget)
{
    return vp_xla_split(type, message, NULL, NULL, budget);
}
