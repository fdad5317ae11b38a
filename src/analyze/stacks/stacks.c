#include "analyze/stacks/stacks.h"

#include "base/caches.h"

#include <fnmatch.h>
#include <inttypes.h>

#define MOST_SHOWN (2 * VP_MOST_FRAMES * VP_MOST_INLINED)

/* How good an answer a native frame is to "where?". Any Python frame is a better one. */
enum merit {
    NO_FRAME,
    IN_THE_RUNTIME,
    IN_THE_LIBRARY,
    ITS_CALLER,
    IN_AUTOGRAD /* whose threads have no Python frames */
};

struct builder {
    struct vp_model *model;
    struct vp_stack stack;
    enum merit best;
    const char *frames[MOST_SHOWN];
    struct vp_raw_frame *const *python, *const *end; /* those not yet placed */
};

static bool matches(const char *text, const char *patterns)
{
    return fnmatch(patterns, text, FNM_EXTMATCH) == 0;
}

static const char *module_of(const struct vp_raw_frame *frame)
{
    return frame->path ? basename(frame->path) : "";
}

static bool is_cudas(const struct vp_raw_frame *frame)
{
    return matches(module_of(frame), "@(libcudart[.-]*|libcuda.so*|libvrampool.so*)");
}

static bool is_interpreter(const struct vp_raw_frame *frame)
{
    return matches(module_of(frame), "?(lib)python*([0-9.dmt])?(.so*)");
}

static bool is_glue(const struct vp_raw_frame *frame)
{
    return matches(module_of(frame), "@(libffi[.-]*|_ctypes.*)");
}

static void look_up(struct vp_model *model, struct vp_raw_frame *frame)
{
    struct vp_source_place places[VP_MOST_INLINED] = {0};
    if (frame->places || !frame->path)
        return;
    frame->place_count =
        vp_symbols_find(model, frame->path, frame->build_id, frame->address, places);
    frame->places = vp_model_keep(model, places, vp_max(frame->place_count, 1) * sizeof *places);
}

static const char *symbol_of(struct vp_model *model, struct vp_raw_frame *frame)
{
    look_up(model, frame);
    return frame->place_count ? frame->places[frame->place_count - 1].function : "";
}

static bool is_libcs(const struct vp_raw_frame *frame)
{
    return matches(module_of(frame), "@(libc|libpthread)@(.so*|-2.*)");
}

static bool add(struct builder *builder, enum merit merit, const char *text)
{
    bool is_best = merit > builder->best;
    if (is_best) {
        builder->best = merit;
        builder->stack.where_index = builder->stack.count;
    }
    builder->frames[builder->stack.count++] = text;
    return is_best;
}

static void add_python(struct builder *builder, const struct vp_raw_frame *frame)
{
    builder->frames[builder->stack.count++] = vp_model_text(
        builder->model, "%s (%s:%" PRIu32 ")", frame->function, frame->path, frame->line);
}

/* The simulator's Python shim stands between a program and its kernels, and is no part of it. */
static bool is_simulators(const struct vp_raw_frame *frame)
{
    return frame->path && strstr(frame->path, "/python/vrampool_sim/");
}

/* Those that one native call of the interpreter runs, or all that are left. */
static void add_python_run(struct builder *builder, bool all)
{
    for (bool ended = false; !ended && builder->python < builder->end; builder->python++) {
        if ((*builder->python)->is_python && !is_simulators(*builder->python))
            add_python(builder, *builder->python);
        ended = !all && (*builder->python)->is_entry;
    }
}

static void add_native(struct builder *builder, struct vp_raw_frame *frame)
{
    struct vp_model *model = builder->model;
    struct vp_stack *stack = &builder->stack;
    const char *module = module_of(frame);
    enum merit merit =
        stack->library && strcmp(module, stack->library) != 0 ? ITS_CALLER : IN_THE_LIBRARY;
    look_up(model, frame);
    if (!frame->place_count) {
        const char *text =
            vp_model_text(model, "%s%s0x%" PRIx64, module, *module ? "+" : "", frame->address);
        if (add(builder, merit, text)) {
            stack->where = text;
            stack->routine = module;
        }
    }
    for (size_t at = 0; at < frame->place_count; at++) {
        const struct vp_source_place *place = &frame->places[at];
        const char *line =
            place->file ? vp_model_text(model, "%s:%d", place->file, place->line) : NULL;
        bool is_runtime =
            matches(place->function, "@(cuda[A-Z]*|*cudart*)"); /* linked statically */
        bool is_backward = matches(place->function, "torch::autograd::Engine::evaluate_function");
        if (!add(builder,
                 is_runtime    ? IN_THE_RUNTIME
                 : is_backward ? IN_AUTOGRAD
                               : merit,
                 vp_model_text(model, "%s (%s%s%s)", place->function, line ? line : "",
                               line ? ", " : "", module)))
            continue;
        stack->where =
            line ? vp_model_text(model, "%s (%s)", place->function, line) : place->function;
        stack->routine = place->function;
        if (is_backward)
            stack->where = stack->routine = vp_model_text(model, "PyTorch's backward pass");
    }
}

static void add_all(struct builder *builder, struct vp_raw_frame *const *native, size_t count)
{
    struct vp_model *model = builder->model;
    bool has_python = builder->python < builder->end, can_align = false;
    for (size_t at = 0; has_python && !can_align && at < count; at++)
        can_align = is_interpreter(native[at]) &&
                    matches(symbol_of(model, native[at]), "_PyEval_EvalFrameDefault");
    for (size_t at = 0; at < count; at++) {
        if (has_python && is_interpreter(native[at])) {
            if (!can_align || matches(symbol_of(model, native[at]), "_PyEval_EvalFrameDefault"))
                add_python_run(builder, !can_align);
        } else if (!has_python || !is_glue(native[at])) {
            add_native(builder, native[at]);
        }
    }
    add_python_run(builder, true);
}

const struct vp_stack *vp_stack_build(struct vp_model *model, struct vp_raw_frame *const *frames,
                                      size_t count)
{
    size_t first = 0, end = 0;
    while (end < count && !frames[end]->is_python)
        end++;
    struct builder builder = {.model = model, .python = frames + end, .end = frames + count};
    while (first < end && is_cudas(frames[first]))
        first++;
    /* Every thread starts in libc, and the main one a frame before that. */
    if (end > first + 2 && end < VP_MOST_FRAMES && is_libcs(frames[end - 2]))
        end--;
    while (end > first + 1 && is_libcs(frames[end - 1]))
        end--;
    for (size_t at = first; at < end && !builder.stack.library; at++) {
        if (frames[at]->path && !is_glue(frames[at])) {
            builder.stack.library = vp_model_text(model, "%s", module_of(frames[at]));
            builder.stack.cache = vp_cache_of_module(frames[at]->path);
        }
    }
    add_all(&builder, frames + first, end - first);
    builder.stack.frames = builder.frames;
    return vp_stack_keep(model, builder.stack);
}
