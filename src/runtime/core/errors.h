/* Events after which no block may be reused, for the whole process and for good. */
#ifndef VP_RUNTIME_CORE_ERRORS_H
#define VP_RUNTIME_CORE_ERRORS_H

#include "runtime/core/process.h"

/* The first reason that was given, or NULL. */
extern _Atomic(const char *) vp_reuse_disable_reason;

/* `reason` must outlive the process. */
void vp_reuse_disable(const char *reason);
VP_RARE void vp_reuse_disable_for_no_memory(void);

/* Set once code may call the driver without passing our hooks. It could begin a capture that a
 * fence of ours would break, or end a context that we still use. */
extern atomic_bool vp_hooks_may_be_bypassed;

/* A sticky error leaves its context unusable, and every later call reports it. */
bool vp_result_is_sticky(CUresult result);
bool vp_saw_sticky_error(void);

VP_RARE void vp_note_failure(CUresult result);

/* Every result of the driver's passes through here. */
static inline CUresult vp_note_result(CUresult result)
{
    if (result != CUDA_SUCCESS)
        vp_note_failure(result);
    return result;
}

#endif
