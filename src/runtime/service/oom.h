/* Refusals for lack of memory, and which of them were errors for the program.
 *
 * A refusal to plain CUDA code is an error at once. One to a framework's cache opens an entry, as
 * the cache may empty itself and ask again. The thread's further refusals join that entry until
 * the cache serves a request, or raises an error where we can see it. If the run ends with the
 * entry still open, that was an error too.
 *
 * Under cudaMallocAsync PyTorch reports no error, and only some releases retry. So its refusal is
 * an error at once, which is taken back if such a retry succeeds.
 *
 * Hold no lock of ours for any of these. */
#ifndef VP_RUNTIME_SERVICE_OOM_H
#define VP_RUNTIME_SERVICE_OOM_H

#include "runtime/alloc/request.h"

/* For each request for device memory. */
vp_request_listener vp_oom_note_request;

/* Any other call, by its name. `device` may be NULL, for the current one. */
VP_RARE void vp_oom_call_refused(struct vp_device *device, const char *call);

/* A hook is about to return CUDA_ERROR_OUT_OF_MEMORY for this function of vp_next. It is counted
 * unless one of the two above has counted it. */
VP_RARE void vp_oom_hook_returns(const void *function);

/* A framework's cache could not serve so many bytes, and is about to raise an error. */
void vp_oom_framework_error(struct vp_device *device, struct vp_site *site,
                            uint64_t requested_bytes);

/* The number of this thread's open entry, or 0. */
extern VP_THREAD_LOCAL uint64_t vp_oom_open_number;

/* This thread has got a tensor. */
static inline void vp_oom_note_served(void)
{
    vp_oom_open_number = 0;
}

/* For the thread that asks NVML. Its first reading after a refusal goes into the log. */
bool vp_oom_awaits_others(struct vp_device *device);
void vp_oom_note_others(struct vp_device *device, const struct vp_others *others);

/* At exit, before the last window ends. The status is -1 if unknown. */
void vp_oom_finish(int exit_status);

/* After that. Returns how many errors the device had, and gives the last, if any. */
uint64_t vp_oom_last_error(struct vp_device *device, struct vp_oom_record *error, bool *went_on);

#endif
