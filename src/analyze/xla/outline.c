#include "analyze/xla/outline.h"

#include "analyze/model/labels.h"

#include <stdlib.h>

#define LEAST_BUDGET (UINT64_C(64) << 20)
#define BUDGET_PER_BYTE 32
#define MOST_BUDGET (UINT64_C(4) << 30)

/* Adds an item to `outline->NAMEs`. It is charged four times, for the copy that a growing list
 * makes and for what the reader notes and sorts beside it. */
#define APPEND(outline, name, ...)                                                                 \
    (vp_xla_spend(&(outline)->budget, 4 * sizeof(struct vp_xla_##name)) &&                         \
     ((outline)->name##s =                                                                         \
          vp_with_room((outline)->name##s, (outline)->name##_count, sizeof(struct vp_xla_##name)), \
      (outline)->name##s[(outline)->name##_count++] = (struct vp_xla_##name){__VA_ARGS__}, true))

/* Whether there was a message, and all went well with it. */
static bool finish(void *message, bool is_taken)
{
    vp_xla_release(message);
    return message && is_taken;
}

static bool take_buffer(void *self, struct vp_xla_bytes item)
{
    struct vp_xla_outline *outline = self;
    Xla__Buffer *buffer = vp_xla_glance(&xla__buffer__descriptor, item, &outline->budget);
    return finish(buffer, buffer && APPEND(outline, buffer, buffer->id, buffer->size, item));
}

/* The heap traces say all that we use of aliases. */
static bool check_alias(void *self, struct vp_xla_bytes item)
{
    struct vp_xla_outline *outline = self;
    return finish(vp_xla_glance(&xla__alias__descriptor, item, &outline->budget), true);
}

static bool take_slot(void *self, struct vp_xla_bytes item)
{
    struct vp_xla_outline *outline = self;
    Xla__Assigned *slot = vp_xla_glance(&xla__assigned__descriptor, item, &outline->budget);
    return finish(slot, slot && APPEND(outline, slot, slot->buffer_id, slot->offset));
}

static bool take_allocation(void *self, struct vp_xla_bytes item)
{
    static const struct vp_xla_part parts[] = {{"assigned", take_slot}, {0}};
    struct vp_xla_outline *outline = self;
    size_t first = outline->slot_count;
    Xla__Allocation *rest =
        vp_xla_split(&xla__allocation__descriptor, item, parts, self, &outline->budget);
    return finish(rest, rest && APPEND(outline, allocation, rest->index, rest->size, rest->color,
                                       rest->is_parameter, rest->maybe_live_out, rest->is_constant,
                                       rest->is_thread_local, first, outline->slot_count - first));
}

static bool take_event(void *self, struct vp_xla_bytes item)
{
    struct vp_xla_outline *outline = self;
    Xla__Event *event = vp_xla_glance(&xla__event__descriptor, item, &outline->budget);
    return finish(event, event && APPEND(outline, event, event->buffer_id, event->canonical_id,
                                         event->kind, item));
}

static bool take_trace(void *self, struct vp_xla_bytes item)
{
    static const struct vp_xla_part parts[] = {{"events", take_event}, {0}};
    struct vp_xla_outline *outline = self;
    size_t first = outline->event_count;
    void *rest = vp_xla_split(&xla__trace__descriptor, item, parts, self, &outline->budget);
    return finish(rest, rest && APPEND(outline, trace, first, outline->event_count - first));
}

static bool take_assignment(void *self, struct vp_xla_bytes item)
{
    static const struct vp_xla_part parts[] = {{"buffers", take_buffer},
                                               {"aliases", check_alias},
                                               {"allocations", take_allocation},
                                               {"traces", take_trace},
                                               {0}};
    struct vp_xla_outline *outline = self;
    outline->has_assignment = true;
    return finish(vp_xla_split(&xla__assignment__descriptor, item, parts, self, &outline->budget),
                  true);
}

static bool point_at(void *place, struct vp_xla_bytes item)
{
    *(struct vp_xla_bytes *)place = item;
    return true;
}

static bool take_instruction(void *self, struct vp_xla_bytes item)
{
    static const struct vp_xla_part parts[] = {{"name", point_at}, {0}};
    struct vp_xla_outline *outline = self;
    struct vp_xla_bytes name = {item.at, 0};
    Xla__Instruction *rest =
        vp_xla_split(&xla__instruction__descriptor, item, parts, &name, &outline->budget);
    return finish(rest, rest && APPEND(outline, instruction, rest->id, name, item));
}

static bool take_computation(void *self, struct vp_xla_bytes item)
{
    static const struct vp_xla_part parts[] = {{"instructions", take_instruction}, {0}};
    struct vp_xla_outline *outline = self;
    return finish(vp_xla_split(&xla__computation__descriptor, item, parts, self, &outline->budget),
                  true);
}

static bool take_frame_index(void *self, struct vp_xla_bytes item)
{
    struct vp_xla_outline *outline = self;
    vp_xla_release(outline->frame_index);
    outline->frame_index = vp_xla_decode(&xla__frame_index__descriptor, item, &outline->budget);
    return outline->frame_index;
}

static bool take_module(void *self, struct vp_xla_bytes item)
{
    static const struct vp_xla_part parts[] = {
        {"computations", take_computation}, {"frame_index", take_frame_index}, {0}};
    struct vp_xla_outline *outline = self;
    return finish(vp_xla_split(&xla__module__descriptor, item, parts, self, &outline->budget),
                  true);
}

static bool take_hlo(struct vp_xla_outline *outline, struct vp_xla_bytes file)
{
    static const struct vp_xla_part parts[] = {
        {"module", take_module}, {"assignment", take_assignment}, {0}};
    return finish(vp_xla_split(&xla__hlo__descriptor, file, parts, outline, &outline->budget),
                  true);
}

/* NULL if there is none. */
static const char *read_or_find_fault(struct vp_xla_outline *outline, struct vp_content content,
                                      struct vp_model *model)
{
    if (vp_xla_is_cut_short(content))
        return vp_model_text(model, "this XLA file is cut short, after %s bytes",
                             vp_label_count((int64_t)content.length).text);

    /* Fields 1 and 3 are in both messages, but what they hold has other types. */
    struct vp_xla_bytes file = {content.bytes, content.length};
    uint64_t allowed = vp_min(LEAST_BUDGET + BUDGET_PER_BYTE * content.length, MOST_BUDGET);
    outline->budget.left = allowed;
    bool is_sound = take_hlo(outline, file);
    if (!is_sound && !outline->budget.ran_out) {
        vp_xla_outline_clear(outline);
        outline->budget.left = allowed;
        is_sound = take_assignment(outline, file);
    }
    if (outline->budget.ran_out)
        return vp_model_text(
            model, "decoding this XLA file takes more than the %s of memory allowed for its size",
            vp_label_bytes((int64_t)allowed).text);
    if (!is_sound)
        return "this protobuf file is damaged, or is neither XLA's HloProto nor its "
               "BufferAssignmentProto";
    if (!outline->has_assignment)
        return "this XLA module has no buffer assignment; the dump that has one is named "
               "*after_optimizations.hlo.pb";
    return NULL;
}

bool vp_xla_outline_read(struct vp_xla_outline *outline, struct vp_content content,
                         struct vp_model *model)
{
    *outline = (struct vp_xla_outline){0};
    const char *fault = read_or_find_fault(outline, content, model);
    if (fault) {
        vp_model_add_problem(model, content.path, VP_UNKNOWN, "%s", fault);
        vp_xla_outline_clear(outline);
    }
    return !fault;
}

void vp_xla_outline_clear(struct vp_xla_outline *outline)
{
    free(outline->buffers);
    free(outline->slots);
    free(outline->allocations);
    free(outline->events);
    free(outline->traces);
    free(outline->instructions);
    vp_xla_release(outline->frame_index);
    *outline = (struct vp_xla_outline){0};
}
