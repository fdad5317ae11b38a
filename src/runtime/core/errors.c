#include "runtime/core/errors.h"

_Atomic(const char *) vp_reuse_disable_reason;
atomic_bool vp_hooks_may_be_bypassed;

static atomic_bool saw_sticky_error;

void vp_reuse_disable(const char *reason)
{
    const char *none = NULL;
    if (atomic_compare_exchange_strong(&vp_reuse_disable_reason, &none, reason))
        VP_DEBUG_SAY("reuse is off: %s", reason);
}

void vp_reuse_disable_for_no_memory(void)
{
    vp_warn_no_memory();
    vp_reuse_disable("the host had no memory for our records");
}

bool vp_result_is_sticky(CUresult result)
{
    /* By number, since some are newer than the headers. */
    int code = (int)result;
    return code == 226 || code == 700 || code == 702 || code == 710 ||
           (code >= 714 && code <= 719) || code == 721 || code == 810 || code == 911;
}

bool vp_saw_sticky_error(void)
{
    return saw_sticky_error;
}

void vp_note_failure(CUresult result)
{
    if (result == CUDA_ERROR_DEINITIALIZED)
        vp_exiting = true;
    if (vp_result_is_sticky(result)) {
        saw_sticky_error = true;
        vp_reuse_disable("the driver reported a sticky error");
    }
}
