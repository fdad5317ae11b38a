/* How a hook is defined. Each macro takes the exported name and the parameters as (type, name)
 * pairs, and is followed by a plain function body. The body runs only for a call of the program's
 * own in a process that we watch; any other call is forwarded. */
#ifndef VP_PRELOAD_HOOK_H
#define VP_PRELOAD_HOOK_H

#include "base/lock.h"
#include "runtime/service/oom.h"
#include "runtime/sync/call_gate.h"
#include "runtime/work/launch.h"
#include "runtime/work/work.h"
#include "stack/room.h"

#define VP_DECLARE_HOOK(name)                                                                      \
    __attribute__((visibility("default"), used)) vp_##name##_fn vp_hook_##name;
VP_HOOKS(VP_DECLARE_HOOK)

/* A hidden version: the linker binds to it, yet dlsym cannot see it, so a probe for a function that
 * the driver lacks still fails. Our own dlsym hands out the hooks. */
#define VP_EXPORT(name) __asm__(".symver vp_hook_" #name ", " #name "@VRAMPOOL_HOOKS");

struct vp_call {
    void *real;
    bool watched;
};

VP_RARE struct vp_call vp_hook_enter_slowly(enum vp_function_id id);

static inline struct vp_call vp_hook_enter(enum vp_function_id id)
{
    struct vp_call call = vp_hook_depth++ == 0 && vp_process_page->is_watched
                              ? (struct vp_call){vp_next.by_id[id], true}
                              : vp_hook_enter_slowly(id);
    if (call.watched && vp_call_gate_is_used())
        vp_call_gate_enter();
    return call;
}

static inline CUresult vp_hook_leave(struct vp_call call, CUresult result)
{
    if (result == CUDA_ERROR_OUT_OF_MEMORY && call.watched)
        vp_oom_hook_returns(call.real);
    if (call.watched && vp_call_gate_is_used())
        vp_call_gate_leave();
    vp_hook_depth--;
    return call.watched ? vp_note_result(result) : result;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types, names and parameter lists */
/* clang-format off */
#define VP_MAP_1(f, pair) f pair
#define VP_MAP_2(f, pair, ...) f pair, VP_MAP_1(f, __VA_ARGS__)
#define VP_MAP_3(f, pair, ...) f pair, VP_MAP_2(f, __VA_ARGS__)
#define VP_MAP_4(f, pair, ...) f pair, VP_MAP_3(f, __VA_ARGS__)
#define VP_MAP_5(f, pair, ...) f pair, VP_MAP_4(f, __VA_ARGS__)
#define VP_MAP_6(f, pair, ...) f pair, VP_MAP_5(f, __VA_ARGS__)
#define VP_MAP_7(f, pair, ...) f pair, VP_MAP_6(f, __VA_ARGS__)
#define VP_MAP_8(f, pair, ...) f pair, VP_MAP_7(f, __VA_ARGS__)
#define VP_MAP_9(f, pair, ...) f pair, VP_MAP_8(f, __VA_ARGS__)
#define VP_MAP_10(f, pair, ...) f pair, VP_MAP_9(f, __VA_ARGS__)
#define VP_MAP_11(f, pair, ...) f pair, VP_MAP_10(f, __VA_ARGS__)
#define VP_MAP_12(f, pair, ...) f pair, VP_MAP_11(f, __VA_ARGS__)
#define VP_MAP_13(f, pair, ...) f pair, VP_MAP_12(f, __VA_ARGS__)
#define VP_MAP_14(f, pair, ...) f pair, VP_MAP_13(f, __VA_ARGS__)
#define VP_MAP_15(f, pair, ...) f pair, VP_MAP_14(f, __VA_ARGS__)
#define VP_MAP_16(f, pair, ...) f pair, VP_MAP_15(f, __VA_ARGS__)
#define VP_PICK_MAP(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) VP_MAP_##count
#define VP_MAP(f, ...) \
    VP_PICK_MAP(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)( \
        f, __VA_ARGS__)
/* clang-format on */

#define VP_UNUSED __attribute__((unused))
#define VP_PARAMETER(type, name) type name VP_UNUSED
#define VP_ARGUMENT(type, name) name
#define VP_PARAMETERS(...) VP_MAP(VP_PARAMETER, __VA_ARGS__)
#define VP_ARGUMENTS(...) VP_MAP(VP_ARGUMENT, __VA_ARGS__)

#define VP_BODY(name, ...)                                                                         \
    static CUresult body_##name(vp_##name##_fn *real, CUstream stream_0 VP_UNUSED,                 \
                                VP_PARAMETERS(__VA_ARGS__))

#define VP_ENTRY(name, ...) VP_EXPORT(name) VP_ENTRY_AS(vp_hook_##name, name, __VA_ARGS__)

#define VP_INDEX(type, name) index_of_##name
#define VP_ADDRESS_OF(type, name) (void *)&name
#define VP_INDEXED(type, name) *(type *)arguments_of_call[index_of_##name]

/* Defines `function` as a call of `inner` that has room on the stack: see stack/room.h. Keep
 * `inner` apart, or its frame would be taken before the check. */
#define VP_WITH_ROOM(result_type, function, inner, ...)                                            \
    static void resume_##inner(void *self)                                                         \
    {                                                                                              \
        enum {                                                                                     \
            index_of_the_result,                                                                   \
            VP_MAP(VP_INDEX, __VA_ARGS__)                                                          \
        };                                                                                         \
        void **arguments_of_call = self;                                                           \
        VP_INDEXED(result_type, the_result) = inner(VP_MAP(VP_INDEXED, __VA_ARGS__));              \
    }                                                                                              \
    VP_RARE static result_type move_##inner(VP_PARAMETERS(__VA_ARGS__))                            \
    {                                                                                              \
        result_type the_result = {0};                                                              \
        vp_with_room(resume_##inner, (void *[]){&the_result, VP_MAP(VP_ADDRESS_OF, __VA_ARGS__)}); \
        return the_result;                                                                         \
    }                                                                                              \
    result_type function(VP_PARAMETERS(__VA_ARGS__))                                               \
    {                                                                                              \
        return VP_LIKELY(vp_has_room()) ? inner(VP_ARGUMENTS(__VA_ARGS__))                         \
                                        : move_##inner(VP_ARGUMENTS(__VA_ARGS__));                 \
    }

#define VP_ENTRY_AS(function, name, body, stream_0, ...)                                           \
    VP_APART static CUresult enter_##name(VP_PARAMETERS(__VA_ARGS__))                              \
    {                                                                                              \
        struct vp_call call = vp_hook_enter(VP_ID_##name);                                         \
        vp_##name##_fn *real = call.real;                                                          \
        return vp_hook_leave(call, call.watched                                                    \
                                       ? body_##body(real, stream_0, VP_ARGUMENTS(__VA_ARGS__))    \
                                       : real(VP_ARGUMENTS(__VA_ARGS__)));                         \
    }                                                                                              \
    VP_WITH_ROOM(CUresult, function, enter_##name, __VA_ARGS__)

/* The body makes the call through `real`, and returns its result. */
#define VP_HOOK(name, ...)                                                                         \
    VP_BODY(name, __VA_ARGS__);                                                                    \
    VP_ENTRY(name, name, CU_STREAM_LEGACY, __VA_ARGS__)                                            \
    VP_BODY(name, __VA_ARGS__)

/* The same for two exports with one signature. Where the second is the per-thread variant,
 * `stream_0` says what stream 0 means. */
#define VP_HOOK_PAIR(name, suffix, ...)                                                            \
    VP_BODY(name, __VA_ARGS__);                                                                    \
    VP_ENTRY(name##suffix, name, CU_STREAM_PER_THREAD, __VA_ARGS__)                                \
    VP_ENTRY(name, name, CU_STREAM_LEGACY, __VA_ARGS__)                                            \
    VP_BODY(name, __VA_ARGS__)

#define VP_DESCRIPTION(name, ...)                                                                  \
    static void describe_##name(struct vp_work *work, VP_PARAMETERS(__VA_ARGS__))

#define VP_SUBMIT(name, ...)                                                                       \
    {                                                                                              \
        CUresult result;                                                                           \
        struct vp_work work = {.stream = stream_0};                                                \
        describe_##name(&work, VP_ARGUMENTS(__VA_ARGS__));                                         \
        if (work.invalid)                                                                          \
            return CUDA_ERROR_INVALID_VALUE;                                                       \
        vp_work_begin(&work);                                                                      \
        do                                                                                         \
            result = real(VP_ARGUMENTS(__VA_ARGS__));                                              \
        while (vp_retry_again(&work.retry, result));                                               \
        return vp_work_end(&work, result);                                                         \
    }

/* For a call that puts something in a stream. The body only describes it, in `work`. */
#define VP_WORK_HOOK(name, ...)                                                                    \
    VP_DESCRIPTION(name, __VA_ARGS__);                                                             \
    VP_HOOK(name, __VA_ARGS__) VP_SUBMIT(name, __VA_ARGS__) VP_DESCRIPTION(name, __VA_ARGS__)

#define VP_WORK_HOOK_PAIR(name, suffix, ...)                                                       \
    VP_DESCRIPTION(name, __VA_ARGS__);                                                             \
    VP_HOOK_PAIR(name, suffix, __VA_ARGS__)                                                        \
    VP_SUBMIT(name, __VA_ARGS__) VP_DESCRIPTION(name, __VA_ARGS__)

/* The same for a launch, which is described only if it cannot take the fast path. One parameter
 * must be `kernel`. */
#define VP_KERNEL_HOOK_PAIR(name, ...)                                                             \
    VP_DESCRIPTION(name, __VA_ARGS__);                                                             \
    VP_APART static CUresult submit_##name(vp_##name##_fn *real, CUstream stream_0,                \
                                           VP_PARAMETERS(__VA_ARGS__))                             \
        VP_SUBMIT(name, __VA_ARGS__)                                                               \
            __attribute__((always_inline)) inline VP_HOOK_PAIR(name, _ptsz, __VA_ARGS__)           \
    {                                                                                              \
        CUresult result;                                                                           \
        struct vp_context *context = vp_launch_begin(kernel);                                      \
        if (!context)                                                                              \
            return submit_##name(real, stream_0, VP_ARGUMENTS(__VA_ARGS__));                       \
        VP_RETRY(result, context->device->bit, real(VP_ARGUMENTS(__VA_ARGS__)));                   \
        return vp_launch_end(context, result);                                                     \
    }                                                                                              \
    VP_DESCRIPTION(name, __VA_ARGS__)

/* Sets `result` to that of the call, which is repeated if idle memory could be reclaimed. */
#define VP_RETRY_BY(result, plan, call)                                                            \
    do {                                                                                           \
        struct vp_retry retry = plan;                                                              \
        do                                                                                         \
            result = call;                                                                         \
        while (vp_retry_again(&retry, result));                                                    \
    } while (0)
#define VP_RETRY(result, devices, call) VP_RETRY_BY(result, vp_retry_call(devices), call)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
