#include "analyze/formats/xla_names.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MOST_DEPTH 16 /* of tuples within tuples */
#define MOST_DIMENSIONS 32
#define MOST_SOURCE_FRAMES 64
#define TUPLE 13
#define ENTRY_BYTES sizeof(Xla__Instruction *)

struct vp_xla_names {
    struct vp_model *model;
    struct vp_xla_budget *budget;
    const Xla__FrameIndex *index;
    const char **place_texts; /* made on first use */
    const Xla__Instruction **by_id, **by_name;
    size_t count;
};

struct builder {
    const char *frames[2 + MOST_SOURCE_FRAMES];
    size_t count;
    const char *file; /* of the frame that a user would look at first */
    int32_t line;
};

static int compare_ids(const void *a, const void *b)
{
    int64_t x = (*(const Xla__Instruction *const *)a)->id;
    int64_t y = (*(const Xla__Instruction *const *)b)->id;
    return (x > y) - (x < y);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const Xla__Instruction *const *)a)->name,
                  (*(const Xla__Instruction *const *)b)->name);
}

static const Xla__Instruction **sort_instructions(const Xla__Module *module, size_t count,
                                                  int (*compare)(const void *, const void *))
{
    const Xla__Instruction **all = vp_model_allocate((count + 1) * ENTRY_BYTES), **next = all;
    for (size_t at = 0; module && at < module->n_computations; at++) {
        for (size_t i = 0; i < module->computations[at]->n_instructions; i++)
            *next++ = module->computations[at]->instructions[i];
    }
    qsort(all, count, ENTRY_BYTES, compare);
    return all;
}

struct vp_xla_names *vp_xla_names_open(const Xla__Module *module, struct vp_model *model,
                                       struct vp_xla_budget *budget)
{
    static const Xla__FrameIndex no_frames = XLA__FRAME_INDEX__INIT;
    struct vp_xla_names *names = vp_model_allocate(sizeof *names);
    names->model = model;
    names->budget = budget;
    names->index = module && module->frame_index ? module->frame_index : &no_frames;
    names->place_texts = vp_model_allocate((names->index->n_places + 1) * sizeof(char *));
    for (size_t at = 0; module && at < module->n_computations; at++)
        names->count += module->computations[at]->n_instructions;
    names->by_id = sort_instructions(module, names->count, compare_ids);
    names->by_name = sort_instructions(module, names->count, compare_names);
    return names;
}

void vp_xla_names_close(struct vp_xla_names *names)
{
    free(names->place_texts);
    free(names->by_id);
    free(names->by_name);
    free(names);
}

static const Xla__Instruction *find(const struct vp_xla_names *names, const Xla__Location *location)
{
    Xla__Instruction wanted = {.name = location->instruction_name, .id = location->instruction_id};
    const Xla__Instruction *key = &wanted, **found;
    if (*wanted.name)
        found = bsearch(&key, names->by_name, names->count, ENTRY_BYTES, compare_names);
    else
        found = bsearch(&key, names->by_id, names->count, ENTRY_BYTES, compare_ids);
    return found ? *found : NULL;
}

static void add_array(struct vp_text *text, const Xla__Shape *shape)
{
    /* By their numbers in PrimitiveType. */
    static const char *const types[] = {
        "invalid",    "pred",       "s8",       "s16",       "s32",    "s64",
        "u8",         "u16",        "u32",      "u64",       "f16",    "f32",
        "f64",        "tuple",      "opaque",   "c64",       "bf16",   "token",
        "c128",       "f8e5m2",     "f8e4m3fn", "s4",        "u4",     "f8e4m3b11fnuz",
        "f8e5m2fnuz", "f8e4m3fnuz", "s2",       "u2",        "f8e4m3", "f8e3m4",
        "s1",         "u1",         "f4e2m1fn", "f8e8m0fnu", "buffer", "f6e3m2fn",
        "f6e2m3fn"};
    if ((uint32_t)shape->element_type < sizeof types / sizeof *types)
        vp_text_add(text, "%s[", types[shape->element_type]);
    else
        vp_text_add(text, "type%" PRId32 "[", shape->element_type);
    for (size_t at = 0; at < vp_min(shape->n_dimensions, MOST_DIMENSIONS); at++)
        vp_text_add(text, "%s%" PRId64, at ? "," : "", shape->dimensions[at]);
    vp_text_add(text, "%s] ", shape->n_dimensions > MOST_DIMENSIONS ? ",..." : "");
}

/* The part of the shape that the index leads to, and a space; or nothing, if it leads nowhere. */
static void add_shape(struct vp_xla_names *names, struct vp_text *text, const Xla__Shape *shape,
                      const int64_t *index, size_t depth)
{
    if (!shape || depth > MOST_DEPTH)
        return;
    if (!depth && shape->element_type == TUPLE) {
        vp_text_add(text, "(tuple of %zu) ", shape->n_tuple_shapes);
    } else if (!depth) {
        add_array(text, shape);
    } else if ((uint64_t)*index < shape->n_tuple_shapes && !names->budget->ran_out) {
        Xla__Shape *part = vp_xla_decode_shape(shape->tuple_shapes[*index], names->budget);
        add_shape(names, text, part, index + 1, depth - 1);
        vp_xla_release(part);
    }
}

static bool is_installed(const char *file)
{
    return memmem(file, strnlen(file, 1024), "-packages/", strlen("-packages/"));
}

static void add_frame(struct builder *builder, const char *text, const char *file, int32_t line)
{
    bool is_better = !builder->file || (is_installed(builder->file) && !is_installed(file));
    if (*file && line > 0 && is_better) {
        builder->file = file;
        builder->line = line;
    }
    builder->frames[builder->count++] = text;
}

static bool is_id(int32_t id, size_t count)
{
    return id > 0 && (size_t)id <= count;
}

static void add_place(struct vp_xla_names *names, struct builder *builder, int32_t id)
{
    const Xla__FrameIndex *index = names->index;
    const Xla__Place *place = index->places[id - 1];
    const char *file =
        is_id(place->file_id, index->n_files) ? index->files[place->file_id - 1] : "";
    const char *function = is_id(place->function_id, index->n_functions)
                               ? index->functions[place->function_id - 1]
                               : "?";
    const char **text = &names->place_texts[id - 1];
    if (!*text && !*file)
        *text = vp_model_text(names->model, "%.255s", function);
    else if (!*text && place->line <= 0)
        *text = vp_model_text(names->model, "%.255s (%.511s)", function, file);
    else if (!*text)
        *text =
            vp_model_text(names->model, "%.255s (%.511s:%" PRId32 ")", function, file, place->line);
    add_frame(builder, *text, file, place->line);
}

static void add_source(struct vp_xla_names *names, struct builder *builder,
                       const Xla__Metadata *metadata)
{
    const Xla__FrameIndex *index = names->index;
    size_t first = builder->count;
    int32_t id = metadata->frame_id;
    for (int left = MOST_SOURCE_FRAMES; left && is_id(id, index->n_frames); left--) {
        const Xla__Frame *frame = index->frames[id - 1];
        if (is_id(frame->place_id, index->n_places))
            add_place(names, builder, frame->place_id);
        id = frame->parent_id;
    }
    if (builder->count == first && *metadata->source_file)
        add_frame(builder,
                  vp_model_text(names->model, "%.511s:%" PRId32, metadata->source_file,
                                metadata->source_line),
                  metadata->source_file, metadata->source_line);
}

/* The instruction as HLO prints it, the operation that JAX made it from, then the source. */
static const struct vp_stack *stack_of(struct vp_xla_names *names, const char *name,
                                       const Xla__Instruction *instruction,
                                       const Xla__Location *location)
{
    struct vp_model *model = names->model;
    char what[1024];
    struct vp_text text = vp_text_over(what, sizeof what);
    if (instruction) {
        add_shape(names, &text, instruction->shape, location->shape_index, location->n_shape_index);
        vp_text_add(&text, "%.63s", instruction->opcode);
        if (*instruction->custom_call_target)
            vp_text_add(&text, " %.127s", instruction->custom_call_target);
    }
    struct builder builder = {{*what ? vp_model_text(model, "%s = %s", name, what) : name},
                              .count = 1};
    struct vp_stack stack = {.library = vp_model_text(model, "XLA"),
                             .where = vp_model_text(model, "%s", *what ? what : "no instruction"),
                             .routine = name};
    const Xla__Metadata *metadata = instruction ? instruction->metadata : NULL;
    if (metadata && *metadata->op_name)
        builder.frames[builder.count++] = stack.routine =
            vp_model_text(model, "%.511s", metadata->op_name);
    if (metadata)
        add_source(names, &builder, metadata);
    if (builder.file) {
        const char *slash = memrchr(builder.file, '/', strnlen(builder.file, 1024));
        stack.where = vp_model_text(model, "%s (%.127s:%" PRId32 ")", what,
                                    slash ? slash + 1 : builder.file, builder.line);
    }
    stack.count = builder.count;
    stack.frames =
        (const char **)vp_model_keep(model, builder.frames, builder.count * sizeof *builder.frames);
    return vp_model_keep(model, &stack, sizeof stack);
}

void vp_xla_names_give(struct vp_xla_names *names, const Xla__Location *location,
                       const Xla__Event *event, struct vp_buffer *buffer)
{
    static const Xla__Location nowhere = XLA__LOCATION__INIT;
    const Xla__Instruction *instruction = location ? find(names, location) : NULL;
    location = location ? location : &nowhere;
    const char *stem = instruction                   ? instruction->name
                       : *location->instruction_name ? location->instruction_name
                                                     : event->instruction_name;
    if (!*stem)
        return;
    char name[1024];
    struct vp_text text = vp_text_over(name, sizeof name);
    vp_text_add(&text, "%.255s", stem);
    size_t depth = location->n_shape_index;
    for (size_t at = 0; at < vp_min(depth, MOST_DEPTH); at++)
        vp_text_add(&text, "%c%" PRId64, at ? ',' : '{', location->shape_index[at]);
    if (depth > MOST_DEPTH)
        vp_text_add(&text, ",...#%" PRId64, buffer->number); /* names are ids, so keep it unique */
    buffer->name = vp_model_text(names->model, "%s%s", name, depth ? "}" : "");
    buffer->stack = stack_of(names, buffer->name, instruction, location);
}
