/* A whole message of a million buffers would take a gigabyte, so lists are packed an item at a
 * time: once to learn their length, and once to write them. */
#include "report/export/xla.h"

#include "base/text.h"
#include "report/export/xla_frames.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xla.pb-c.h>

#define ENTRY_NAME "main"
#define ENTRY_ID 1
#define MOST_STEM_BYTES 200
#define MOST_OP_NAME_BYTES 512
#define LENGTH_DELIMITED 2

enum {
    TYPE_U8 = 6,
    TYPE_TUPLE = 13
};

struct writer {
    ProtobufCBuffer sink;
    FILE *out; /* NULL while it measures */
    uint64_t length;
    const struct vp_xla_arena *arenas;
    size_t count;
    const char *module_name;
    struct vp_xla_frames *frames;
    char *frame_index;
    size_t frame_index_length;

    size_t arena;     /* the one at hand */
    int64_t first_id; /* of its buffers; an instruction has its buffer's id */
};

struct name {
    char text[MOST_STEM_BYTES + 32];
};

typedef void part(struct writer *writer);

static void append(ProtobufCBuffer *sink, size_t length, const uint8_t *bytes)
{
    struct writer *writer = (struct writer *)sink;
    writer->length += length;
    if (writer->out)
        fwrite_unlocked(bytes, 1, length, writer->out);
}

static void put_varint(struct writer *writer, uint64_t value)
{
    do {
        uint8_t byte = (value & 0x7f) | (value > 0x7f ? 0x80 : 0);
        append(&writer->sink, 1, &byte);
    } while (value >>= 7);
}

static void put_head(struct writer *writer, const ProtobufCMessageDescriptor *message,
                     const char *field, uint64_t length)
{
    put_varint(writer, protobuf_c_message_descriptor_get_field_by_name(message, field)->id << 3 |
                           LENGTH_DELIMITED);
    put_varint(writer, length);
}

/* The fields that are set in it, as a part of the message being written. */
static void put(struct writer *writer, const ProtobufCMessage *fields)
{
    if (writer->out)
        protobuf_c_message_pack_to_buffer(fields, &writer->sink);
    else
        writer->length += protobuf_c_message_get_packed_size(fields);
}

static void put_nested(struct writer *writer, const ProtobufCMessageDescriptor *message,
                       const char *field, part *put_body)
{
    struct writer measure = *writer;
    measure.out = NULL;
    measure.length = 0;
    put_body(&measure);
    put_head(writer, message, field, measure.length);
    if (writer->out)
        put_body(writer);
    else
        writer->length += measure.length;
}

static const struct vp_workload *workload_of(const struct writer *writer)
{
    return writer->arenas[writer->arena].workload;
}

/* Leaves `first_id` past the last buffer. */
static void for_each_arena(struct writer *writer, part *put_part)
{
    writer->first_id = 0;
    for (writer->arena = 0; writer->arena < writer->count; writer->arena++) {
        put_part(writer);
        writer->first_id += workload_of(writer)->buffer_count;
    }
}

/* XLA's names are of letters, digits and "_.-", and begin with a letter or "_". */
static struct name identifier(const char *raw)
{
    struct name name;
    snprintf(name.text, MOST_STEM_BYTES, "%s%s", isalpha((unsigned char)*raw) ? "" : "_", raw);
    for (char *at = name.text; *at; at++) {
        if (*at & 0x80 || !(isalnum((unsigned char)*at) || *at == '.' || *at == '-'))
            *at = '_';
    }
    return name;
}

/* The id makes it unique. */
static struct name name_of(const struct writer *writer, uint32_t index)
{
    const struct vp_workload *workload = workload_of(writer);
    const struct vp_buffer *buffer = &workload->buffers[index];
    struct name name;
    if (buffer->name)
        name = identifier(buffer->name);
    else
        snprintf(name.text, MOST_STEM_BYTES, "device%d_buffer%" PRId64, workload->device,
                 buffer->number);
    snprintf(name.text + strlen(name.text), 32, ".%" PRId64, writer->first_id + index);
    return name;
}

static void put_instruction(struct writer *writer, Xla__Instruction *instruction)
{
    Xla__Computation computation = XLA__COMPUTATION__INIT;
    computation.n_instructions = 1;
    computation.instructions = &instruction;
    put(writer, &computation.base);
}

static void put_instructions(struct writer *writer)
{
    const struct vp_workload *workload = workload_of(writer);
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        const struct vp_buffer *buffer = &workload->buffers[at];
        Xla__Layout layout = XLA__LAYOUT__INIT;
        layout.n_minor_to_major = 1;
        layout.minor_to_major = (int64_t[]){0};

        Xla__Shape shape = XLA__SHAPE__INIT;
        shape.element_type = TYPE_U8;
        shape.n_dimensions = shape.n_is_dynamic_dimension = 1;
        shape.dimensions = (int64_t[]){(int64_t)buffer->size};
        shape.is_dynamic_dimension = (protobuf_c_boolean[]){false};
        shape.layout = &layout;

        char where[4 * MOST_OP_NAME_BYTES];
        struct vp_text text = vp_text_over(where, sizeof where);
        if (buffer->stack && buffer->stack->where)
            vp_text_printable(&text, buffer->stack->where, MOST_OP_NAME_BYTES);
        Xla__Metadata metadata = XLA__METADATA__INIT;
        metadata.op_name = where;
        metadata.frame_id = vp_xla_frames_add(writer->frames, buffer->stack);

        struct name name = name_of(writer, at);
        Xla__Instruction instruction = XLA__INSTRUCTION__INIT;
        instruction.name = name.text;
        instruction.opcode = "custom-call";
        instruction.custom_call_target = "allocate";
        instruction.shape = &shape;
        instruction.metadata = buffer->stack ? &metadata : NULL;
        instruction.id = writer->first_id + at;
        put_instruction(writer, &instruction);
    }
}

/* The program returns an empty tuple, so that no buffer is an output. */
static Xla__Shape nothing = {PROTOBUF_C_MESSAGE_INIT(&xla__shape__descriptor),
                             .element_type = TYPE_TUPLE};
static Xla__Signature signature = {PROTOBUF_C_MESSAGE_INIT(&xla__signature__descriptor), &nothing};

static void put_computation(struct writer *writer)
{
    for_each_arena(writer, put_instructions);
    Xla__Instruction root = XLA__INSTRUCTION__INIT;
    root.name = "end";
    root.opcode = "tuple";
    root.shape = &nothing;
    root.id = writer->first_id;
    put_instruction(writer, &root);

    Xla__Computation computation = XLA__COMPUTATION__INIT;
    computation.name = ENTRY_NAME;
    computation.signature = &signature;
    computation.id = ENTRY_ID;
    computation.root_id = root.id;
    put(writer, &computation.base);
}

static void put_module(struct writer *writer)
{
    struct name name = identifier(writer->module_name);
    Xla__Module module = XLA__MODULE__INIT;
    module.name = name.text;
    module.entry_computation_name = ENTRY_NAME;
    module.entry_computation_id = ENTRY_ID;
    module.signature = &signature;
    put(writer, &module.base);
    put_nested(writer, &xla__module__descriptor, "computations", put_computation);
    if (writer->frame_index_length) {
        put_head(writer, &xla__module__descriptor, "frame_index", writer->frame_index_length);
        append(&writer->sink, writer->frame_index_length, (uint8_t *)writer->frame_index);
    }
}

static void put_buffers(struct writer *writer)
{
    const struct vp_workload *workload = workload_of(writer);
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        Xla__Location location = XLA__LOCATION__INIT;
        Xla__Buffer buffer = XLA__BUFFER__INIT;
        buffer.id = location.instruction_id = writer->first_id + at;
        buffer.size = (int64_t)workload->buffers[at].size;
        buffer.defined_at = &location;
        buffer.color = (int64_t)writer->arena;

        Xla__Alias alias = XLA__ALIAS__INIT;
        alias.source_buffer_id = writer->first_id + workload->buffers[at].canonical;
        alias.location = &location;

        Xla__Assignment assignment = XLA__ASSIGNMENT__INIT;
        assignment.n_buffers = 1;
        assignment.buffers = (Xla__Buffer *[]){&buffer};
        assignment.n_aliases = alias.source_buffer_id != buffer.id;
        assignment.aliases = (Xla__Alias *[]){&alias};
        put(writer, &assignment.base);
    }
}

static void put_allocation(struct writer *writer)
{
    const struct vp_xla_arena *arena = &writer->arenas[writer->arena];
    Xla__Allocation head = XLA__ALLOCATION__INIT;
    head.index = head.color = (int64_t)writer->arena;
    head.size = (int64_t)arena->size;
    put(writer, &head.base);
    for (uint32_t at = 0; at < arena->workload->buffer_count; at++) {
        Xla__Assigned assigned = XLA__ASSIGNED__INIT;
        assigned.buffer_id = writer->first_id + at;
        assigned.offset = (int64_t)arena->offsets[at];
        assigned.size = (int64_t)arena->workload->buffers[at].size;

        Xla__Allocation allocation = XLA__ALLOCATION__INIT;
        allocation.n_assigned = 1;
        allocation.assigned = (Xla__Assigned *[]){&assigned};
        put(writer, &allocation.base);
    }
}

static void put_trace(struct writer *writer)
{
    const struct vp_workload *workload = workload_of(writer);
    for (uint32_t at = 0; at < workload->step_count; at++) {
        const struct vp_step *step = &workload->steps[at];
        uint32_t canonical = workload->buffers[step->buffer].canonical;
        struct name name = name_of(writer, step->buffer);
        Xla__Event event = XLA__EVENT__INIT;
        event.buffer_id = writer->first_id + step->buffer;
        event.computation_name = ENTRY_NAME;
        event.instruction_name = name.text;
        if (step->frees) {
            event.kind = XLA__EVENT__KIND__FREE;
        } else if (canonical != step->buffer) {
            event.kind = XLA__EVENT__KIND__SHARE_WITH;
            event.canonical_id = writer->first_id + canonical;
        }
        Xla__Trace trace = XLA__TRACE__INIT;
        trace.n_events = 1;
        trace.events = (Xla__Event *[]){&event};
        put(writer, &trace.base);
    }
    Xla__Trace tail = XLA__TRACE__INIT;
    tail.is_of_whole_module = true;
    tail.allocation_index = (int64_t)writer->arena;
    put(writer, &tail.base);
}

static void put_arena(struct writer *writer)
{
    put_buffers(writer);
    put_nested(writer, &xla__assignment__descriptor, "allocations", put_allocation);
    if (workload_of(writer)->step_count) /* xprof fails on an empty trace */
        put_nested(writer, &xla__assignment__descriptor, "traces", put_trace);
}

static void put_assignment(struct writer *writer)
{
    for_each_arena(writer, put_arena);
}

static void add_stacks(struct writer *writer)
{
    const struct vp_workload *workload = workload_of(writer);
    for (uint32_t at = 0; at < workload->buffer_count; at++)
        vp_xla_frames_add(writer->frames, workload->buffers[at].stack);
}

void vp_xla_write(const struct vp_xla_arena *arenas, size_t count, const char *module_name,
                  FILE *out)
{
    struct vp_xla_frames frames = {0};
    struct writer writer = {{append}, out, 0, arenas, count, module_name, .frames = &frames};
    frames.stream = open_memstream(&writer.frame_index, &writer.frame_index_length);
    if (frames.stream)
        for_each_arena(&writer, add_stacks);
    if (!frames.stream || ferror(frames.stream) || fclose(frames.stream) != 0) {
        fputs("vrampool: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    put_nested(&writer, &xla__hlo__descriptor, "module", put_module);
    put_nested(&writer, &xla__hlo__descriptor, "assignment", put_assignment);
    vp_xla_frames_free(&frames);
    free(writer.frame_index);
}
