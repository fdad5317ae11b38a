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

enum module_kind {
    ANY_MODULE,
    CUDAS,
    INTERPRETER,
    GLUE,
    LIBC
};

struct vp_frame_module {
    const char *name, *cache;
    enum module_kind kind;
};

/* How a native frame is shown: once, and once more for each call that was inlined. */
struct vp_frame_place {
    const char *text, *where, *routine;
    enum merit merit; /* NO_FRAME where that depends on the rest of the stack */
};

struct builder {
    struct vp_model *model;
    struct vp_stack stack;
    enum merit best;
    const char **frames;
    struct vp_raw_frame *const *python, *const *end; /* those not yet placed */
};

static bool matches(const char *text, const char *patterns)
{
    return fnmatch(patterns, text, FNM_EXTMATCH) == 0;
}

static enum module_kind kind_of(const char *name)
{
    return matches(name, "@(libcudart[.-]*|libcuda.so*|libvrampool.so*)") ? CUDAS
           : matches(name, "?(lib)python*([0-9.dmt])?(.so*)")             ? INTERPRETER
           : matches(name, "@(libffi[.-]*|_ctypes.*)")                    ? GLUE
           : matches(name, "@(libc|libpthread)@(.so*|-2.*)")              ? LIBC
                                                                          : ANY_MODULE;
}

static const struct vp_frame_module *module_of(struct vp_model *model, struct vp_raw_frame *frame)
{
    if (!frame->module) {
        const char *path = frame->path ? frame->path : "";
        const char *name = vp_model_text(model, "%s", basename(path));
        struct vp_frame_module module = {name, vp_cache_of_module(path), kind_of(name)};
        frame->module = vp_model_hold(model, &module, sizeof module);
    }
    return frame->module;
}

static bool is_in(struct vp_model *model, struct vp_raw_frame *frame, enum module_kind kind)
{
    return module_of(model, frame)->kind == kind;
}

static struct vp_frame_place show_place(struct vp_model *model, const struct vp_source_place *place,
                                        const char *module)
{
    const char *line = place->file ? vp_model_text(model, "%s:%d", place->file, place->line) : NULL;
    struct vp_frame_place shown = {vp_model_text(model, "%s (%s%s%s)", place->function,
                                                 line ? line : "", line ? ", " : "", module),
                                   line ? vp_model_text(model, "%s (%s)", place->function, line)
                                        : place->function,
                                   place->function, NO_FRAME};
    if (matches(place->function, "@(cuda[A-Z]*|*cudart*)")) { /* linked statically */
        shown.merit = IN_THE_RUNTIME;
    } else if (matches(place->function, "torch::autograd::Engine::evaluate_function")) {
        shown.merit = IN_AUTOGRAD;
        shown.where = shown.routine = vp_model_text(model, "PyTorch's backward pass");
    }
    return shown;
}

static void look_up(struct vp_model *model, struct vp_raw_frame *frame)
{
    if (frame->places)
        return;
    struct vp_source_place found[VP_MOST_INLINED];
    struct vp_frame_place shown[VP_MOST_INLINED];
    const char *module = module_of(model, frame)->name;
    size_t count = frame->path
                       ? vp_symbols_find(model, frame->path, frame->build_id, frame->address, found)
                       : 0;
    for (size_t at = 0; at < count; at++)
        shown[at] = show_place(model, &found[at], module);
    frame->runs_python = count && matches(found[count - 1].function, "_PyEval_EvalFrameDefault");
    if (!count) {
        const char *text =
            vp_model_text(model, "%s%s0x%" PRIx64, module, frame->path ? "+" : "", frame->address);
        shown[count++] = (struct vp_frame_place){text, text, module, NO_FRAME};
    }
    frame->places = vp_model_hold(model, shown, count * sizeof *shown);
    frame->place_count = count;
}

static bool runs_python(struct vp_model *model, struct vp_raw_frame *frame)
{
    look_up(model, frame);
    return frame->runs_python;
}

static void add_python(struct builder *builder, struct vp_raw_frame *frame)
{
    if (!frame->text)
        frame->text = vp_model_text(builder->model, "%s (%s:%" PRIu32 ")", frame->function,
                                    frame->path, frame->line);
    builder->frames[builder->stack.count++] = frame->text;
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
    struct vp_stack *stack = &builder->stack;
    bool is_caller = stack->library && module_of(builder->model, frame)->name != stack->library;
    look_up(builder->model, frame);
    for (size_t at = 0; at < frame->place_count; at++) {
        const struct vp_frame_place *place = &frame->places[at];
        enum merit merit = place->merit ? place->merit : is_caller ? ITS_CALLER : IN_THE_LIBRARY;
        if (merit > builder->best) {
            builder->best = merit;
            stack->where_index = stack->count;
            stack->where = place->where;
            stack->routine = place->routine;
        }
        builder->frames[stack->count++] = place->text;
    }
}

static void add_all(struct builder *builder, struct vp_raw_frame *const *native, size_t count)
{
    struct vp_model *model = builder->model;
    bool has_python = builder->python < builder->end, can_align = false;
    for (size_t at = 0; has_python && !can_align && at < count; at++)
        can_align = is_in(model, native[at], INTERPRETER) && runs_python(model, native[at]);
    for (size_t at = 0; at < count; at++) {
        if (has_python && is_in(model, native[at], INTERPRETER)) {
            if (!can_align || runs_python(model, native[at]))
                add_python_run(builder, !can_align);
        } else if (!has_python || !is_in(model, native[at], GLUE)) {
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
    const char *shown[MOST_SHOWN];
    struct builder builder = {
        .model = model, .frames = shown, .python = frames + end, .end = frames + count};
    while (first < end && is_in(model, frames[first], CUDAS))
        first++;
    /* Every thread starts in libc, and the main one a frame before that. */
    if (end > first + 2 && end < VP_MOST_FRAMES && is_in(model, frames[end - 2], LIBC))
        end--;
    while (end > first + 1 && is_in(model, frames[end - 1], LIBC))
        end--;
    for (size_t at = first; at < end; at++) {
        if (frames[at]->path && !is_in(model, frames[at], GLUE)) {
            builder.stack.library = module_of(model, frames[at])->name;
            builder.stack.cache = module_of(model, frames[at])->cache;
            break;
        }
    }
    add_all(&builder, frames + first, end - first);
    builder.stack.frames = builder.frames;
    return vp_stack_keep(model, builder.stack);
}
