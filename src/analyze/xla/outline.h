/* The numbers of an HloProto or a bare BufferAssignmentProto. Decoded whole, a message takes ten
 * times its size, so its lists are read an item at a time, and their text stays in the file. */
#ifndef VP_ANALYZE_XLA_OUTLINE_H
#define VP_ANALYZE_XLA_OUTLINE_H

#include "analyze/xla/message.h"

struct vp_xla_buffer {
    int64_t id, size;
    struct vp_xla_bytes message;
};

struct vp_xla_slot {
    int64_t buffer_id, offset;
};

struct vp_xla_allocation {
    int64_t index, size, space;
    bool is_parameter, is_output, is_constant, is_thread_local;
    size_t first_slot, slot_count;
};

static inline bool vp_xla_is_temporary(const struct vp_xla_allocation *allocation)
{
    return !allocation->is_parameter && !allocation->is_output && !allocation->is_constant &&
           !allocation->is_thread_local;
}

struct vp_xla_event {
    int64_t buffer_id, canonical_id;
    Xla__Event__Kind kind;
    struct vp_xla_bytes message;
};

struct vp_xla_trace {
    size_t first_event, event_count;
};

struct vp_xla_instruction {
    int64_t id;
    struct vp_xla_bytes name, message;
};

struct vp_xla_outline {
    struct vp_xla_buffer *buffers;
    struct vp_xla_slot *slots;
    struct vp_xla_allocation *allocations;
    struct vp_xla_event *events;
    struct vp_xla_trace *traces;
    struct vp_xla_instruction *instructions; /* none in a bare file */
    size_t buffer_count, slot_count, allocation_count, event_count, trace_count, instruction_count;
    Xla__FrameIndex *frame_index; /* or NULL */
    bool has_assignment;
    struct vp_xla_budget budget; /* what is left, for decoding items again */
};

/* Checks every item. False, with a problem in the model, if the file cannot be used. The content
 * must outlast the outline. */
bool vp_xla_outline_read(struct vp_xla_outline *outline, struct vp_content content,
                         struct vp_model *model);
void vp_xla_outline_clear(struct vp_xla_outline *outline);

#endif
