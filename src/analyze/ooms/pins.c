/* Whose tensors keep the most free bytes of PyTorch's segments from going back to the driver. */
#include "analyze/ooms/verdict.h"
#include "analyze/stacks/installed.h"

static size_t next_user_frame(const struct vp_stack *stack, size_t at)
{
    do
        at++;
    while (at < stack->count && !(stack->roles && stack->roles[at] == VP_FRAME_USER));
    return at;
}

/* "train.py:8", from "main (/src/train.py:8)". */
static const char *place_of(struct vp_model *model, const char *frame)
{
    const char *path = strstr(frame, " (");
    const char *name = vp_script_name(path ? path + 2 : frame);
    return vp_model_text(model, "%.*s", (int)vp_excess(strlen(name), 1), name);
}

/* A helper that made the tensor and the failed request alike says nothing. Its place is then the
 * first of the user's lines at which the two differ. */
static const struct vp_stack *tell_apart(struct vp_model *model, const struct vp_stack *stack,
                                         const struct vp_stack *asker)
{
    if (!asker || !stack->where || vp_text_compare(stack->where, asker->where) != 0)
        return stack;
    size_t own = stack->where_index, other = asker->where_index;
    do {
        own = next_user_frame(stack, own);
        other = next_user_frame(asker, other);
        if (own >= stack->count || other >= asker->count)
            return stack;
    } while (strcmp(stack->frames[own], asker->frames[other]) == 0);
    struct vp_stack moved;
    memcpy(&moved, stack, sizeof moved); /* with its padding, by which the model compares too */
    moved.where = place_of(model, stack->frames[own]);
    moved.where_index = own;
    moved.inner = stack->where;
    moved.inner_index = stack->where_index;
    return vp_model_keep(model, &moved, sizeof moved);
}

/* A segment's free bytes are charged to its largest tensor. An expandable one gives pages back
 * whatever else it holds, so no one tensor pins it. */
static const struct vp_used_block *pin_of(const struct vp_cache_segment *segment)
{
    const struct vp_used_block *largest = NULL;
    if (segment->is_expandable || segment->used_bytes < 0 || segment->bytes <= segment->used_bytes)
        return NULL;
    for (size_t at = 0; at < segment->block_count; at++) {
        if (!largest || segment->blocks[at].bytes > largest->bytes)
            largest = &segment->blocks[at];
    }
    return largest;
}

void vp_oom_find_pins(struct vp_model *model, struct vp_oom_verdict *verdict)
{
    const struct vp_oom *oom = verdict->oom;
    struct vp_holders pinners = {0};
    for (size_t at = 0; at < oom->tensors.segment_count; at++) {
        const struct vp_cache_segment *segment = &oom->tensors.segments[at];
        const struct vp_used_block *pin = pin_of(segment);
        if (pin && pin->stack->where)
            vp_holders_add(&pinners, (struct vp_holder){
                                         segment->bytes - segment->used_bytes, 1, VP_KIND_TENSOR,
                                         tell_apart(model, pin->stack, oom->stack), pin->category});
    }
    vp_holders_group(&pinners, VP_BY_LINES);
    if (pinners.count) {
        verdict->stack = pinners.of[0].stack;
        verdict->bytes = pinners.of[0].bytes;
        verdict->pinning.segment_count = pinners.of[0].count;
        verdict->pinning.category = vp_holder_category(&pinners.of[0]);
    }
    vp_holders_free(&pinners);

    for (size_t at = 0; verdict->pinning.segment_count == 1 && at < oom->tensors.segment_count;
         at++) {
        const struct vp_cache_segment *segment = &oom->tensors.segments[at];
        const struct vp_used_block *pin = pin_of(segment);
        if (pin && tell_apart(model, pin->stack, oom->stack) == verdict->stack &&
            segment->bytes - segment->used_bytes == verdict->bytes)
            verdict->pinning =
                (struct vp_pinning){1, verdict->pinning.category, pin->bytes, segment->bytes};
    }
}
