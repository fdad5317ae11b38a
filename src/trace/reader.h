/* Splits one segment into records, in a fixed space, and steps over damage. */
#ifndef VP_TRACE_READER_H
#define VP_TRACE_READER_H

#include "trace/format.h"

#include <stdio.h>

#define VP_MOST_DAMAGED_BYTES (1 << 20) /* in a segment; the rest of it is then left unread */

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
    uint8_t buffer[1 << 16];
};

/* False if the stream does not open with a whole header. */
bool vp_reader_begin(struct vp_reader *reader);
bool vp_reader_next(struct vp_reader *reader, struct vp_record *record);

/* Past the record's end, numbers are 0 and bytes are none. */
static inline uint64_t vp_decode(struct vp_record *record)
{
    if (record->at < record->end && *record->at < 0x80)
        return *record->at++;
    uint64_t number = 0;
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
