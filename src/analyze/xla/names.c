#include "analyze/xla/names.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MOST_DEPTH 16 /* of tuples within tuples */
#define MOST_DIMENSIONS 32
#define MOST_SOURCE_FRAMES 64
#define MOST_NAME_BYTES 1024
#define TUPLE 13

/* A loop's tuple may make thousands of buffers, so what is asked for twice stays decoded. */
struct use {
    bool is_repeated;
    Xla__Instruction *kept;
};

struct vp_xla_names {
    struct vp_model *model;
    struct vp_xla_budget *budget;
    struct vp_xla_budget shape_budget; /* apart, as running out costs only the shapes */
    const Xla__FrameIndex *index;
    const char **place_texts; /* made on first use */
    struct vp_xla_instruction *by_id;
    struct use *uses; /* in the same order */
    size_t *by_name;  /* places in that order; made on first use, as only old dumps need it */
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
    const struct vp_xla_instruction *x = a, *y = b;
    return (x->id > y->id) - (x->id < y->id);
}

static int compare_text(struct vp_xla_bytes a, struct vp_xla_bytes b)
{
    return a.length == b.length ? memcmp(a.at, b.at, a.length) : a.length < b.length ? -1 : 1;
}

static int compare_names(const void *a, const void *b, void *instructions)
{
    const struct vp_xla_instruction *all = instructions;
    return compare_text(all[*(const size_t *)a].name, all[*(const size_t *)b].name);
}

struct wanted_name {
    struct vp_xla_bytes text;
    const struct vp_xla_instruction *among;
};

static int compare_to_wanted(const void *key, const void *place)
{
    const struct wanted_name *wanted = key;
    return compare_text(wanted->text, wanted->among[*(const size_t *)place].name);
}

struct vp_xla_names *vp_xla_names_open(struct vp_xla_outline *outline, struct vp_model *model)
{
    static const Xla__FrameIndex no_frames = XLA__FRAME_INDEX__INIT;
    struct vp_xla_names *names = vp_model_allocate(sizeof *names);
    names->model = model;
    names->budget = &outline->budget;
    names->shape_budget = outline->budget;
    names->index = outline->frame_index ? outline->frame_index : &no_frames;
    names->place_texts = vp_model_allocate((names->index->n_places + 1) * sizeof(char *));
    names->by_id = outline->instructions;
    names->count = outline->instruction_count;
    names->uses = vp_model_allocate((names->count + 1) * sizeof *names->uses);
    if (names->count)
        qsort(names->by_id, names->count, sizeof *names->by_id, compare_ids);
    return names;
}

void vp_xla_names_close(struct vp_xla_names *names)
{
    for (size_t at = 0; at < names->count; at++)
        vp_xla_release(names->uses[at].kept);
    free(names->place_texts);
    free(names->uses);
    free(names->by_name);
    free(names);
}

static const struct vp_xla_instruction *find_by_name(struct vp_xla_names *names, const char *name)
{
    if (!names->by_name) {
        names->by_name = vp_model_allocate(names->count * sizeof(size_t));
        for (size_t at = 0; at < names->count; at++)
            names->by_name[at] = at;
        qsort_r(names->by_name, names->count, sizeof(size_t), compare_names, names->by_id);
    }
    struct wanted_name wanted = {{(const uint8_t *)name, strlen(name)}, names->by_id};
    const size_t *place =
        bsearch(&wanted, names->by_name, names->count, sizeof(size_t), compare_to_wanted);
    return place ? &names->by_id[*place] : NULL;
}

static const struct vp_xla_instruction *find(struct vp_xla_names *names,
                                             const Xla__Location *location)
{
    if (!names->count)
        return NULL;
    if (*location->instruction_name)
        return find_by_name(names, location->instruction_name);
    return bsearch(&(struct vp_xla_instruction){.id = location->instruction_id}, names->by_id,
                   names->count, sizeof *names->by_id, compare_ids);
}

/* NULL if the file has no such instruction. The caller releases `*lent`. */
static const Xla__Instruction *instruction_at(struct vp_xla_names *names,
                                              const Xla__Location *location, void **lent)
{
    const struct vp_xla_instruction *found = find(names, location);
    if (!found)
        return NULL;
    struct use *use = &names->uses[found - names->by_id];
    if (!use->is_repeated) {
        use->is_repeated = true;
        return *lent = vp_xla_glance(&xla__instruction__descriptor, found->message, names->budget);
    }
    if (!use->kept)
        use->kept = vp_xla_decode(&xla__instruction__descriptor, found->message, names->budget);
    return use->kept;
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
    } else if ((uint64_t)*index < shape->n_tuple_shapes && !names->shape_budget.ran_out) {
        ProtobufCBinaryData data = shape->tuple_shapes[*index];
        Xla__Shape *part =
            vp_xla_decode(&xla__shape__descriptor, (struct vp_xla_bytes){data.data, data.len},
                          &names->shape_budget);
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
    char line[sizeof what + MOST_NAME_BYTES + sizeof " = "];
    snprintf(line, sizeof line, "%s = %s", name, what);
    struct builder builder = {{*what ? vp_model_hold(model, line, strlen(line) + 1) : name},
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
        (const char **)vp_model_hold(model, builder.frames, builder.count * sizeof *builder.frames);
    return vp_model_hold(model, &stack, sizeof stack);
}

/* No two buffers have one name, so neither it nor the stack is worth looking for among the kept. */
static void give(struct vp_xla_names *names, const char *stem, const Xla__Instruction *instruction,
                 const Xla__Location *location, struct vp_buffer *buffer)
{
    static const Xla__Location nowhere = XLA__LOCATION__INIT;
    location = location ? location : &nowhere;
    if (!*stem)
        return;
    char name[MOST_NAME_BYTES];
    struct vp_text text = vp_text_over(name, sizeof name);
    vp_text_add(&text, "%.255s", stem);
    size_t depth = location->n_shape_index;
    for (size_t at = 0; at < vp_min(depth, MOST_DEPTH); at++)
        vp_text_add(&text, "%c%" PRId64, at ? ',' : '{', location->shape_index[at]);
    if (depth > MOST_DEPTH)
        vp_text_add(&text, ",...#%" PRId64, buffer->number); /* names are ids, so keep it unique */
    if (depth)
        vp_text_add(&text, "}");
    buffer->name = vp_model_hold(names->model, name, strlen(name) + 1);
    buffer->stack = stack_of(names, buffer->name, instruction, location);
}

void vp_xla_names_give(struct vp_xla_names *names, const struct vp_xla_buffer *logical,
                       const struct vp_xla_event *event, struct vp_buffer *buffer)
{
    Xla__Buffer *decoded = vp_xla_glance(&xla__buffer__descriptor, logical->message, names->budget);
    const Xla__Location *location = decoded ? decoded->defined_at : NULL;
    void *lent = NULL;
    const Xla__Instruction *instruction = location ? instruction_at(names, location, &lent) : NULL;
    if (instruction) {
        give(names, instruction->name, instruction, location, buffer);
    } else if (location && *location->instruction_name) {
        give(names, location->instruction_name, NULL, location, buffer);
    } else {
        Xla__Event *named = vp_xla_glance(&xla__event__descriptor, event->message, names->budget);
        give(names, named ? named->instruction_name : "", NULL, location, buffer);
        vp_xla_release(named);
    }
    vp_xla_release(lent);
    vp_xla_release(decoded);
}

void vp_xla_names_give_plain(struct vp_xla_names *names, const char *name, struct vp_buffer *buffer)
{
    give(names, name, NULL, NULL, buffer);
}
