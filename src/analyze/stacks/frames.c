#include "analyze/stacks/frames.h"

#include "analyze/stacks/installed.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <uthash.h>

#define AUTOGRAD "torch::autograd::"

/* What a frame's text says. A frame recurs in thousands of stacks, so it is taken apart once. */
struct frame {
    enum vp_frame_role role;
    const char *function, *path, *line; /* the last two are NULL in a native frame */
    size_t torch_root;
    bool is_wrapper;      /* if it is not the user's */
    bool is_common_layer; /* of torch.nn, which says less than the model's layer that called it */
    const char *node;
    size_t node_length;
    UT_hash_handle hh;
    char text[]; /* twice: whole, and cut into the parts above */
};

static struct frame *known_frames;

static bool matches(const char *text, const char *patterns)
{
    return fnmatch(patterns, text, FNM_EXTMATCH) == 0;
}

/* From Python 3.11 a function's name has its class's and its enclosing functions' before it. */
static const char *own_name(const char *function)
{
    const char *dot = strrchr(function, '.');
    return dot ? dot + 1 : function;
}

static bool is_python_wrapper(const struct frame *frame)
{
    const char *in_torch =
        frame->torch_root ? frame->path + frame->torch_root + strlen("torch/") : "";
    return matches(own_name(frame->function),
                   "@(*_call_impl|*wrap?(per|ped)?(_f*)|decorate*|inner|?(_)fn|new_forward|"
                   "_use_grad|maybe_fallback|__torch_@(function|dispatch)__|<*@(comp|expr)>|"
                   "<lambda>)") ||
           matches(vp_script_name(frame->path),
                   "@(@(contextlib|functools|runpy|threading).py|<frozen*)") ||
           matches(in_torch, "@(@(_dynamo|_functorch|_inductor|_library|amp)[/\\\\]*|"
                             "autograd?@(__init__|graph|function).py|utils?_*|"
                             "@(_ops|_tensor|_compile|_jit_internal|overrides).py)");
}

static bool is_native_wrapper(const char *function)
{
    return matches(function,
                   "?(* )@(c10::*|at::_ops::*|at::detail::*|at::?(\\(anonymous namespace\\)"
                   "::)wrapper_*|at::*empty*|std::*|pybind11::*|libc10*+0x*|"
                   "torch::@(autograd::VariableType|ADInplaceOrView)::*)");
}

/* "torch::autograd::generated::AddmmBackward0::apply" runs AddmmBackward0. */
static void find_node(struct frame *frame)
{
    const char *name = frame->function;
    if (strncmp(name, AUTOGRAD, strlen(AUTOGRAD)) != 0)
        return;
    name += strlen(AUTOGRAD);
    if (matches(name, "generated::*"))
        name += strlen("generated::");
    if (!matches(name, "+([A-Za-z0-9_])?(<*>)@(::apply|_apply_functional)*"))
        return;
    const char *functional = strstr(name, "_apply_functional");
    frame->node = name;
    frame->node_length = functional ? (size_t)(functional - name) : strcspn(name, ":<");
}

static void take_apart(struct frame *frame, char *text)
{
    char *open = strstr(text, " ("), *colon = strrchr(text, ':');
    frame->function = text;
    if (!open || !colon || colon < open || !matches(colon, ":+([0-9])\\)")) {
        frame->role = is_native_wrapper(text) ? VP_FRAME_WRAPPER : VP_FRAME_NATIVE;
        find_node(frame);
        return;
    }
    *strchr(colon, ')') = '\0';
    *open = *colon = '\0';
    frame->path = open + 2;
    frame->line = colon + 1;
    frame->torch_root = vp_script_torch_root(frame->path);
    frame->is_wrapper = is_python_wrapper(frame);
    frame->is_common_layer = frame->torch_root && matches(frame->path + frame->torch_root,
                                                          "torch?nn?@(modules|functional)*");
    /* Dataclasses make their methods from text, as `python -c` does a whole program. */
    bool is_generated =
        strcmp(frame->path, "<string>") == 0 && strcmp(own_name(text), "__init__") == 0;
    frame->is_wrapper |= is_generated;
    frame->role =
        is_generated || vp_script_is_installed(frame->path) ? VP_FRAME_LIBRARY : VP_FRAME_USER;
}

static const struct frame *frame_of(const char *text)
{
    size_t size = strlen(text) + 1;
    struct frame *frame;
    HASH_FIND(hh, known_frames, text, size, frame);
    if (!frame) {
        frame = vp_model_allocate(sizeof *frame + 2 * size);
        memcpy(frame->text, text, size);
        take_apart(frame, memcpy(frame->text + size, text, size));
        HASH_ADD_KEYPTR(hh, known_frames, frame->text, size, frame);
    }
    return frame;
}

static bool lies_beside(const struct frame *frame, const struct frame *torch)
{
    return torch && strncmp(frame->path, torch->path, torch->torch_root) == 0;
}

/* A frame of PyTorch's whose folder holds only packages, or NULL. A folder that the program was
 * started from holds the user's code too. */
static const struct frame *find_packages(const struct frame *const *frames, size_t count)
{
    const struct frame *torch = NULL, *outermost = NULL;
    for (size_t at = 0; at < count; at++) {
        if (frames[at]->torch_root)
            torch = frames[at];
        else if (frames[at]->role == VP_FRAME_USER)
            outermost = frames[at];
    }
    return outermost && !lies_beside(outermost, torch) ? torch : NULL;
}

/* The innermost of a library's frames before `end` that says something, or `end`. */
static size_t find_inner(const struct frame *const *frames, const uint8_t *roles, size_t end)
{
    size_t layer = end;
    for (size_t at = 0; at < end; at++) {
        if (roles[at] == VP_FRAME_LIBRARY && !frames[at]->is_common_layer)
            return layer < end && frames[at]->torch_root ? layer : at;
        if (roles[at] == VP_FRAME_LIBRARY && layer == end)
            layer = at;
    }
    return layer;
}

static const char *place_of(struct vp_model *model, const struct frame *frame)
{
    return vp_model_text(model, "%s:%s", vp_script_name(frame->path), frame->line);
}

static void find_places(struct vp_model *model, const struct frame *const *frames,
                        struct vp_stack *stack)
{
    size_t user = 0, python = 0, node = 0;
    while (user < stack->count && stack->roles[user] != VP_FRAME_USER)
        user++;
    while (python < stack->count && !frames[python]->path)
        python++;
    while (node < stack->count && !frames[node]->node)
        node++;
    if (node < stack->count)
        stack->node =
            vp_model_text(model, "%.*s", (int)frames[node]->node_length, frames[node]->node);
    if (python == stack->count)
        return;

    size_t inner = find_inner(frames, stack->roles, user);
    stack->where_index = user < stack->count ? user : inner < user ? inner : python;
    const struct frame *place = frames[stack->where_index];
    stack->where = place_of(model, place);
    stack->routine = vp_model_text(model, "%s (%s)", place->function, vp_script_name(place->path));
    /* Between a node and the user's line lies only the way into backward(). */
    if (inner < stack->where_index && inner < node) {
        /* The files that torch.compile writes have hashes for names. */
        stack->inner = strstr(frames[inner]->path, "/torchinductor_")
                           ? vp_model_text(model, "compiled code")
                           : place_of(model, frames[inner]);
        stack->inner_index = inner;
    }
}

const char *vp_stack_user_line(struct vp_model *model, const struct vp_stack *stack, size_t from)
{
    for (size_t at = from; stack->roles && at < stack->count; at++) {
        if (stack->roles[at] == VP_FRAME_USER)
            return place_of(model, frame_of(stack->frames[at]));
    }
    return NULL;
}

bool vp_stack_mentions(const struct vp_stack *stack, const char *part)
{
    for (size_t at = 0; at < stack->count; at++) {
        if (strstr(stack->frames[at], part))
            return true;
    }
    return false;
}

const struct vp_stack *vp_stack_keep(struct vp_model *model, struct vp_stack stack)
{
    if (!stack.count)
        return &vp_no_stack;
    const struct frame **frames = vp_model_allocate(stack.count * sizeof(struct frame *));
    uint8_t *roles = vp_model_allocate(stack.count);
    for (size_t at = 0; at < stack.count; at++)
        frames[at] = frame_of(stack.frames[at]);
    const struct frame *torch = find_packages(frames, stack.count);
    for (size_t at = 0; at < stack.count; at++) {
        enum vp_frame_role role = frames[at]->role;
        if (role == VP_FRAME_USER && lies_beside(frames[at], torch))
            role = VP_FRAME_LIBRARY;
        roles[at] = role == VP_FRAME_LIBRARY && frames[at]->is_wrapper ? VP_FRAME_WRAPPER : role;
    }
    stack.roles = vp_model_keep(model, roles, stack.count);
    stack.frames =
        (const char **)vp_model_keep(model, stack.frames, stack.count * sizeof *stack.frames);
    find_places(model, frames, &stack);
    free(roles);
    free(frames);
    return vp_model_keep(model, &stack, sizeof stack);
}

const char *vp_frame_role_name(enum vp_frame_role role)
{
    static const char *const names[] = {"native", "wrapper", "library", "user"};
    return names[role];
}
