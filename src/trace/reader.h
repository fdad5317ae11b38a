/* Splits one segment into records, in a fixed space, and steps over damage. */
#ifndef VP_TRACE_READER_H
#define VP_TRACE_READER_H

#include "trace/format.h"

#include <stdio.h>

#define VP_MOST_DAMAGED_BYTES (1 << 20) /* in a segment; the rest of it is then left unread */

#define VP_READ_BYTES (1 << 16)
#define VP_DECODE_SLACK 8 /* that vp_decode may look at beyond a record */

struct vp_record {
    enum vp_record_type type; /* or a newer one */
    const uint8_t *at, *end;  /* valid until the next record is read */
};

/* The bytes of a stream from one position to another. */
struct vp_excerpt {
    uint8_t *bytes;
    uint64_t start, end;
};

/* Set `stream`, or `tail` and the next two to its start. The rest starts zeroed. */
struct vp_reader {
    FILE *stream;
    const struct vp_excerpt *tail; /* goes on where the stream ends. It may be set at any time */
    uint64_t offset;               /* of the next record */
    uint64_t fetched;
    uint64_t limit; /* the stream is read no further; 0 for none */
    struct vp_trace_header header;
    uint64_t damaged_bytes, first_damage;
    bool is_cut, has_ended;
    int error; /* errno of a failed read */
    size_t start, end;
    size_t sound_bytes; /* from `start`: whole records that have passed their checks */
    uint8_t buffer[VP_READ_BYTES + VP_DECODE_SLACK];
};

/* False if the stream does not open with a whole header. */
bool vp_reader_begin(struct vp_reader *reader);

/* For when no checked record is at hand. Reads on until one is; false if none comes. */
bool vp_reader_find(struct vp_reader *reader);

static inline bool vp_reader_next(struct vp_reader *reader, struct vp_record *record)
{
    if (reader->has_ended || (!reader->sound_bytes && !vp_reader_find(reader)))
        return false;
    const uint8_t *start = reader->buffer + reader->start;
    uint32_t tag;
    memcpy(&tag, start, VP_WORD);
    size_t size = (1 + vp_tag_words(tag)) * VP_WORD;
    *record = (struct vp_record){vp_tag_type(tag), start + VP_WORD, start + size};
    reader->has_ended = record->type == VP_RECORD_END;
    reader->sound_bytes -= size;
    reader->start += size;
    reader->offset += size;
    return true;
}

/* Past the record's end, numbers are 0 and bytes are none. */
static inline uint64_t vp_decode(struct vp_record *record)
{
    const uint8_t *at = record->at;
    uint64_t number = 0;
    /* Nearly every number is whole and short, so the end is checked once, and not at each byte. */
#pragma GCC unroll 8
    for (int count = 0; count < VP_DECODE_SLACK; count++) {
        number += (uint64_t)at[count] << 7 * count;
        if (at[count] < 0x80) {
            if (at + count >= record->end)
                break;
            record->at += count + 1;
            return number;
        }
        number -= UINT64_C(0x80) << 7 * count;
    }
    number = 0;
    for (unsigned shift = 0; record->at < record->end; shift += 7) {
        uint8_t byte = *record->at++;
        number |= (uint64_t)(byte & 0x7f) << (shift & 63);
        if (byte < 0x80)
            break;
    }
    return number;
}

static inline uint64_t vp_unzigzag(uint64_t number)
{
    return number >> 1 ^ -(number & 1);
}

const uint8_t *vp_decode_bytes(struct vp_record *record, size_t *length);

/* What a SNAPSHOT record holds. */
struct vp_snapshot_head {
    uint64_t time, segment, follows_gap, flags, key;
};
struct vp_snapshot_head vp_decode_snapshot(struct vp_record record);

#endif
