/* A launch's hook with the short way of runtime/quick_launch.h first.
 *
 * A launch that fails for memory is repeated, so its arguments must outlast the call. Those that
 * came in registers are copied to the stack and the rest are left where they are, which takes half
 * the instructions of the compiler's own choice. */
#ifndef VP_PRELOAD_KERNEL_HOOK_H
#define VP_PRELOAD_KERNEL_HOOK_H

#include "preload/hook.h"
#include "runtime/work/launch.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types, names and parameter lists */
/* clang-format off */
#define VP_LIST(...) __VA_ARGS__
#define VP_POINTER(type, name) type const *name
#define VP_POINTED_AT(type, name) *name
#define VP_ADDRESS(type, name) &name
#define VP_COPY(type, name) *copy_of_##name = &(type){name}
#define VP_COPIED(type, name) copy_of_##name

#define VP_QUICK_ENTRY(name, body, stream_0, first, rest, ...)                                     \
    VP_APART static vp_##name##_fn general_##name;                                                 \
    VP_ENTRY_AS(general_##name, name, body, stream_0, __VA_ARGS__)                                 \
    VP_OPAQUE static CUresult failed_##name(struct vp_context *context, uint64_t given_back,       \
                                            CUresult result, VP_MAP(VP_POINTER, __VA_ARGS__))      \
    {                                                                                              \
        if (vp_quick_launch_may_repeat(context, given_back, result))                               \
            result = vp_next.name(VP_MAP(VP_POINTED_AT, __VA_ARGS__));                             \
        if (result == CUDA_ERROR_OUT_OF_MEMORY)                                                    \
            vp_oom_hook_returns(vp_next.name);                                                     \
        return result ? vp_quick_launch_fail(context, result) : vp_quick_launch_end(context);      \
    }                                                                                              \
    VP_EXPORT(name)                                                                                \
    CUresult vp_hook_##name(VP_PARAMETERS(__VA_ARGS__))                                            \
    {                                                                                              \
        const void VP_MAP(VP_COPY, VP_LIST first);                                                 \
        struct vp_context *context = vp_has_room() ? vp_quick_launch_begin(kernel) : NULL;         \
        if (!VP_LIKELY(context))                                                                   \
            return general_##name(VP_ARGUMENTS(__VA_ARGS__));                                      \
        volatile uint64_t given_back = vp_release_count;                                       \
        CUresult result = vp_next.name(VP_ARGUMENTS(__VA_ARGS__));                                 \
        if (VP_LIKELY(result == CUDA_SUCCESS))                                                     \
            return vp_quick_launch_end(context);                                                   \
        return failed_##name(context, given_back, result, VP_MAP(VP_COPIED, VP_LIST first),        \
                             VP_MAP(VP_ADDRESS, VP_LIST rest));                                    \
    }

/* As VP_WORK_HOOK_PAIR. The parameters come as two lists, those in registers first, and one must
 * be `kernel`. */
#define VP_KERNEL_HOOK_PAIR(name, first, rest)                                                     \
    VP_KERNEL_HOOKS(name, first, rest, VP_LIST first, VP_LIST rest)

#define VP_KERNEL_HOOKS(name, first, rest, ...)                                                    \
    VP_DESCRIPTION(name, __VA_ARGS__);                                                             \
    VP_BODY(name, __VA_ARGS__) VP_SUBMIT(name, __VA_ARGS__)                                        \
    VP_QUICK_ENTRY(name##_ptsz, name, CU_STREAM_PER_THREAD, first, rest, __VA_ARGS__)              \
    VP_QUICK_ENTRY(name, name, CU_STREAM_LEGACY, first, rest, __VA_ARGS__)                         \
    VP_DESCRIPTION(name, __VA_ARGS__)
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
