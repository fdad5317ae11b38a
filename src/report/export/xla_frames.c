#include "report/export/xla_frames.h"

#include "analyze/model/model.h"
#include "report/export/frame_parts.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>
#include <xla.pb-c.h>

/* By address, since the model keeps equal stacks and equal text once. */
struct vp_xla_id {
    const void *key;
    int32_t id;
    UT_hash_handle hh;
};

static struct vp_xla_id *entry_of(struct vp_xla_id **table, const void *key)
{
    struct vp_xla_id *entry;
    HASH_FIND_PTR(*table, &key, entry);
    if (!entry) {
        entry = vp_model_allocate(sizeof *entry);
        entry->key = key;
        HASH_ADD_PTR(*table, key, entry);
    }
    return entry;
}

/* Messages that follow one another read as one, with their lists joined. */
static void append(struct vp_xla_frames *frames, const Xla__FrameIndex *part)
{
    uint8_t bytes[5 * VP_MOST_FRAME_BYTES];
    fwrite(bytes, 1, xla__frame_index__pack(part, bytes), frames->stream);
}

static int32_t add_place(struct vp_xla_frames *frames, const char *frame)
{
    struct vp_xla_id *entry = entry_of(&frames->places, frame);
    if (entry->id)
        return entry->id;
    struct vp_frame_parts parts;
    vp_frame_take_apart(frame, &parts);

    Xla__Place place = XLA__PLACE__INIT;
    Xla__FrameIndex part = XLA__FRAME_INDEX__INIT;
    place.file_id = place.function_id = entry->id = (int32_t)HASH_COUNT(frames->places);
    part.n_files = part.n_functions = part.n_places = 1;
    place.line = parts.line;
    part.files = &parts.file;
    part.functions = &parts.function;
    part.places = (Xla__Place *[]){&place};
    append(frames, &part);
    return entry->id;
}

/* xprof gives the innermost frame as a buffer's source, and no stack at all if that has no file. */
static size_t first_frame(const struct vp_stack *stack)
{
    for (size_t at = stack->where_index; at < stack->count; at++) {
        if (fnmatch("* (*)", stack->frames[at], 0) == 0)
            return at;
    }
    return 0;
}

int32_t vp_xla_frames_add(struct vp_xla_frames *frames, const struct vp_stack *stack)
{
    if (!stack)
        return 0;
    struct vp_xla_id *entry = entry_of(&frames->stacks, stack);
    if (entry->id)
        return entry->id;
    for (size_t first = first_frame(stack), at = stack->count; at-- > first;) {
        Xla__Frame frame = XLA__FRAME__INIT;
        Xla__FrameIndex part = XLA__FRAME_INDEX__INIT;
        frame.place_id = add_place(frames, stack->frames[at]);
        frame.parent_id = entry->id;
        part.n_frames = 1;
        part.frames = (Xla__Frame *[]){&frame};
        append(frames, &part);
        entry->id = ++frames->frame_count;
    }
    return entry->id;
}

static void free_table(struct vp_xla_id **table)
{
    struct vp_xla_id *entry = *table;
    HASH_CLEAR(hh, *table);
    for (struct vp_xla_id *next; entry; entry = next) {
        next = entry->hh.next;
        free(entry);
    }
}

void vp_xla_frames_free(struct vp_xla_frames *frames)
{
    free_table(&frames->stacks);
    free_table(&frames->places);
}
