#include "analyze/formats/snapshot_stacks.h"

#include "analyze/stacks/stacks.h"

#include <fnmatch.h>
#include <inttypes.h>

#define MOST_TEXT_BYTES ((size_t)256 << 20)
#define MOST_NAME_BYTES 1024

/* In the order of how good an answer a frame is to "where?". */
enum role {
    NOISE, /* the recorder, the interpreter and libc's start */
    IN_THE_ALLOCATOR,
    NATIVE,
    IN_AUTOGRAD,
    PYTHON
};

struct frame {
    const char *text, *where, *routine;
    size_t role; /* as wide as the rest: equal frames are found by their bytes */
};

static bool matches(const char *text, const char *patterns)
{
    return fnmatch(patterns, text, FNM_EXTMATCH) == 0;
}

static void copy_text(const struct vp_pickle *pickle, vp_pickled dict, const char *key,
                      char text[static MOST_NAME_BYTES])
{
    const struct vp_pickle_value *value = &pickle->values[vp_pickle_get(pickle, dict, key)];
    bool is_text = value->type == VP_PICKLE_TEXT;
    snprintf(text, MOST_NAME_BYTES, "%.*s",
             is_text ? (int)vp_min(value->count, MOST_NAME_BYTES) : 0, is_text ? value->text : "");
}

/* vp_stack_keep finds the place among Python frames. */
static struct frame python_frame(struct vp_model *model, const char *name, const char *path,
                                 int64_t line)
{
    return (struct frame){vp_model_text(model, "%s (%s:%" PRId64 ")", name, path, line),
                          .role = PYTHON};
}

static enum role native_role(const char *name, const char *path)
{
    if (!*name || matches(path, "?(*/)@(Python|Objects|Modules|Include)/*.[ch]") ||
        matches(name, "@(?(_)Py[A-Z_]*|_start|__libc_*|start_thread|?(__)clone?(3)|[?][?]|"
                      "torch::unwind::*|torch::CapturedTraceback::*|*::gather_with_cpp*)"))
        return NOISE;
    if (matches(name, "torch::autograd::Engine::evaluate_function*"))
        return IN_AUTOGRAD;
    return matches(name, "@(c10::cuda::*|at::detail::empty_*)") ? IN_THE_ALLOCATOR : NATIVE;
}

static struct frame native_frame(struct vp_model *model, const char *name, const char *path,
                                 int64_t line)
{
    struct frame frame = {.role = native_role(name, path)};
    if (!*path || strcmp(path, "??") == 0)
        frame.text = vp_model_text(model, "%s", name);
    else if (line)
        frame.text = vp_model_text(model, "%s (%s:%" PRId64 ", native)", name, path, line);
    else
        frame.text = vp_model_text(model, "%s (%s)", name, path);
    frame.where = frame.routine = frame.role == IN_AUTOGRAD
                                      ? vp_model_text(model, "PyTorch's backward pass")
                                      : vp_model_text(model, "%s", name);
    return frame;
}

/* The snapshot does not say, and a native frame may have its module and offset for file and line.
 */
static bool is_python(const char *name, const char *path, int64_t line)
{
    return matches(path, "*.py") ||
           (line && !matches(name, "@([?][?]|_start|*::*)") &&
            !matches(basename(path),
                     "@(|[?][?]|python*([0-9.])|*.@(c|cc|cpp|cu|cuh|h|hpp|inc|tcc|S|so?(.*)))"));
}

/* NULL if it is none, or past the limit. */
static const struct frame *frame_of(struct vp_snapshot_stacks *stacks, vp_pickled dict)
{
    const struct vp_pickle *pickle = stacks->pickle;
    char name[MOST_NAME_BYTES], path[MOST_NAME_BYTES];
    if (pickle->values[dict].type != VP_PICKLE_DICT)
        return NULL;
    if (stacks->made[dict] || stacks->is_past_limit)
        return stacks->made[dict];
    copy_text(pickle, dict, "name", name);
    copy_text(pickle, dict, "filename", path);
    int64_t line = vp_pickle_figure(pickle, dict, "line");
    line = line == VP_UNKNOWN ? 0 : line;
    struct frame frame = (is_python(name, path, line) ? python_frame : native_frame)(
        stacks->model, name, path, line);
    stacks->text_bytes += strlen(frame.text);
    stacks->is_past_limit = stacks->text_bytes > MOST_TEXT_BYTES;
    return stacks->made[dict] = vp_model_keep(stacks->model, &frame, sizeof frame);
}

const struct vp_stack *vp_snapshot_stack(struct vp_snapshot_stacks *stacks, vp_pickled list)
{
    uint32_t length = vp_pickle_length(stacks->pickle, list);
    if (!length)
        return NULL;
    if (stacks->made[list])
        return stacks->made[list] == &vp_no_stack ? NULL : stacks->made[list];
    const char *texts[2 * VP_MOST_FRAMES];
    struct vp_stack stack = {.library = "PyTorch"};
    size_t best = NOISE, counts[2] = {0}; /* by language, so that C++ cannot crowd Python out */
    for (uint32_t at = 0; at < length; at++) {
        const struct frame *frame = frame_of(stacks, vp_pickle_item(stacks->pickle, list, at));
        if (!frame || frame->role == NOISE || counts[frame->role == PYTHON]++ >= VP_MOST_FRAMES)
            continue;
        if (frame->role > best) {
            best = frame->role;
            stack.where = frame->where;
            stack.routine = frame->routine;
            stack.where_index = stack.count;
        }
        texts[stack.count++] = frame->text;
    }
    stacks->made[list] = &vp_no_stack;
    if (!stack.count)
        return NULL;
    stack.frames = texts;
    return stacks->made[list] = vp_stack_keep(stacks->model, stack);
}
