#include "trace/reader.h"

#include <errno.h>

/* In format 1, a kill leaves at most one record's body behind a tag of 0. */
#define TORN_BYTES (VP_WORD + VP_MOST_BODY_BYTES)
#define CHECKED_AHEAD 4096 /* bytes; they are still in the nearest cache when they are decoded */

static void fetch_from_stream(struct vp_reader *reader)
{
    size_t room = VP_READ_BYTES - reader->end;
    if (reader->limit)
        room = vp_min(room, vp_excess(reader->limit, reader->fetched));
    size_t got = fread(reader->buffer + reader->end, 1, room, reader->stream);
    reader->end += got;
    reader->fetched += got;
    if (ferror(reader->stream))
        reader->error = errno;
}

static void fetch_from_tail(struct vp_reader *reader)
{
    const struct vp_excerpt *tail = reader->tail;
    size_t got = vp_min(VP_READ_BYTES - reader->end, vp_excess(tail->end, reader->fetched));
    if (!got || reader->fetched < tail->start)
        return;
    memcpy(reader->buffer + reader->end, tail->bytes + (reader->fetched - tail->start), got);
    reader->end += got;
    reader->fetched += got;
    reader->stream = NULL; /* it may yet grow by the same bytes */
}

static void refill(struct vp_reader *reader)
{
    reader->end -= reader->start;
    memmove(reader->buffer, reader->buffer + reader->start, reader->end);
    reader->start = 0;
    if (reader->stream)
        fetch_from_stream(reader);
    if (reader->tail)
        fetch_from_tail(reader);
}

/* Returns how many bytes are at hand: at least so many, unless the stream ends first. */
static inline size_t fetch(struct vp_reader *reader, size_t wanted)
{
    if (reader->end - reader->start < wanted)
        refill(reader);
    return reader->end - reader->start;
}

static void skip(struct vp_reader *reader, size_t bytes)
{
    reader->start += bytes;
    reader->offset += bytes;
}

bool vp_reader_begin(struct vp_reader *reader)
{
    struct vp_trace_header *header = &reader->header;
    size_t got = vp_min(fetch(reader, sizeof *header), sizeof *header);
    memcpy(header, reader->buffer, got);
    skip(reader, got);
    bool has_magic = memcmp(header->magic, VP_TRACE_MAGIC, vp_min(got, sizeof header->magic)) == 0;
    reader->is_cut = has_magic && got < sizeof *header;
    return has_magic && !reader->is_cut;
}

static uint32_t tag_at(const struct vp_reader *reader, size_t ahead)
{
    uint32_t tag;
    memcpy(&tag, reader->buffer + reader->start + ahead, VP_WORD);
    return tag;
}

/* The size of the sound record that these bytes begin with, or 0. */
static inline size_t sound_record(const uint8_t *bytes, size_t length)
{
    uint32_t tag;
    if (length < VP_WORD)
        return 0;
    memcpy(&tag, bytes, VP_WORD);
    size_t size = (1 + vp_tag_words(tag)) * VP_WORD;
    if (!vp_tag_type(tag) || length < size)
        return 0;
    return vp_tag_of(vp_tag_type(tag), bytes + VP_WORD, vp_tag_words(tag)) == tag ? size : 0;
}

/* The size of the sound record that lies so far ahead, or 0. */
static size_t record_at(struct vp_reader *reader, size_t ahead)
{
    if (fetch(reader, ahead + VP_WORD) < ahead + VP_WORD)
        return 0;
    uint32_t tag = tag_at(reader, ahead);
    if (!vp_tag_type(tag))
        return 0;
    size_t at_hand = fetch(reader, ahead + (1 + vp_tag_words(tag)) * VP_WORD);
    return sound_record(reader->buffer + reader->start + ahead, at_hand - ahead);
}

/* Two in a row, or an end, are too unlikely to be chance. */
static bool can_resume(struct vp_reader *reader)
{
    size_t size = record_at(reader, 0);
    return size && (vp_tag_type(tag_at(reader, 0)) == VP_RECORD_END || record_at(reader, size));
}

/* Format 1 was written through a mapping, so a running process may have filled the place since it
 * was read. */
static bool has_grown_at(struct vp_reader *reader, uint64_t offset)
{
    uint32_t tag = 0;
    off_t here = reader->stream ? ftello(reader->stream) : -1;
    if (here < 0 || fseeko(reader->stream, (off_t)offset, SEEK_SET) != 0)
        return false;
    bool has_grown = fread(&tag, VP_WORD, 1, reader->stream) == 1 && tag;
    fseeko(reader->stream, here, SEEK_SET);
    return has_grown;
}

/* Called where no record lies. Returns whether one has been found further on. */
static bool step_over(struct vp_reader *reader)
{
    uint64_t from = reader->offset, junk_end = from, junk_bytes = 0;
    size_t at_hand = fetch(reader, TORN_BYTES);
    uint32_t tag = at_hand < VP_WORD ? 0 : tag_at(reader, 0);
    bool runs_out = at_hand < (1 + vp_tag_words(tag)) * VP_WORD, resumes = false;
    while (!resumes && fetch(reader, VP_WORD) >= VP_WORD &&
           reader->damaged_bytes + junk_bytes < VP_MOST_DAMAGED_BYTES) {
        if (tag_at(reader, 0)) {
            junk_end = reader->offset + VP_WORD;
            junk_bytes += VP_WORD;
        }
        skip(reader, VP_WORD);
        resumes = can_resume(reader);
    }
    if (runs_out && !resumes) {
        reader->is_cut = at_hand || reader->header.is_mapped;
        return false;
    }
    if (!tag && ((!resumes && junk_end - from <= TORN_BYTES) || has_grown_at(reader, from)))
        return false;
    if (!reader->damaged_bytes)
        reader->first_damage = from;
    reader->damaged_bytes += (resumes ? reader->offset : junk_end) - from;
    return resumes;
}

/* A check is one long chain of multiplications. In a loop of their own, the processor works on the
 * chains of several records at once. */
bool vp_reader_find(struct vp_reader *reader)
{
    size_t size = record_at(reader, 0), sound = 0;
    if (!size && step_over(reader))
        size = record_at(reader, 0);
    const uint8_t *bytes = reader->buffer + reader->start;
    size_t at_hand = reader->end - reader->start;
    while (size) {
        sound += size;
        size = sound < CHECKED_AHEAD ? sound_record(bytes + sound, at_hand - sound) : 0;
    }
    reader->sound_bytes = sound;
    return sound;
}

const uint8_t *vp_decode_bytes(struct vp_record *record, size_t *length)
{
    uint64_t claimed = vp_decode(record);
    *length = vp_min(claimed, (uint64_t)(record->end - record->at));
    record->at += *length;
    return record->at - *length;
}

struct vp_snapshot_head vp_decode_snapshot(struct vp_record record)
{
    struct vp_snapshot_head head;
    head.time = vp_decode(&record);
    head.segment = vp_decode(&record);
    head.follows_gap = vp_decode(&record);
    head.flags = vp_decode(&record);
    head.key = vp_decode(&record);
    return head;
}
