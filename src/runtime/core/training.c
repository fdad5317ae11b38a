#include "runtime/core/training.h"

#include "driver/definitions.h"
#include "runtime/core/device.h"
#include "stack/python.h"
#include "trace/tensors.h"

#include <string.h>

#define FRAMES_TO_THE_OPTIMIZER 8

typedef int task_id_fn(void);

static _Atomic(task_id_fn *) task_id; /* NULL until autograd has been used */
static atomic_bool is_in_pass;
static _Atomic(const struct vp_site *) caller;
static _Atomic(const void *) caller_thread;

/* Its address stands for the thread. */
static VP_THREAD_LOCAL struct {
    const void *step; /* the code that began this thread's step */
    bool is_in_step;
} thread;

static int no_task_id(void)
{
    return -1;
}

static bool runs_a_task(void)
{
    task_id_fn *ask = atomic_load_explicit(&task_id, memory_order_relaxed);
    return ask && ask() >= 0;
}

static bool is_in_backward_call(void)
{
    void *innermost;
    const struct vp_python_frame *frame = vp_python_capture(&innermost, 1) ? innermost : NULL;
    return frame && strstr(frame->file, "torch/autograd/") &&
           (strcmp(frame->function, "_engine_run_backward") == 0 ||
            strcmp(frame->function, "backward") == 0 || strcmp(frame->function, "grad") == 0);
}

/* The trace ignores a repeat, so threads may race here, and none goes on before it is recorded. */
static void set_pass(bool is_on)
{
    if (is_in_pass == is_on)
        return;
    vp_trace_training(is_on ? VP_TENSOR_PASS_BEGIN : VP_TENSOR_PASS_END);
    is_in_pass = is_on;
}

static bool is_of_optimizer(const struct vp_python_frame *frame)
{
    return strstr(frame->file, "torch/optim/optimizer.py");
}

VP_APART struct vp_pass vp_training_poll(bool is_allocation)
{
    if (runs_a_task()) {
        set_pass(true);
        /* The caller runs the nodes of the CPU itself, and has its own frames then. */
        return (struct vp_pass){true, caller_thread == &thread ? NULL : caller};
    }
    if (is_in_pass &&
        (caller_thread ? caller_thread == &thread && !is_in_backward_call() : is_allocation))
        set_pass(false);
    if (thread.is_in_step && !vp_python_runs(thread.step, VP_MOST_FRAMES)) {
        thread.is_in_step = false;
        vp_trace_training(VP_TENSOR_STEP_END);
    }
    return (struct vp_pass){false, NULL};
}

void vp_training_note_saved_state(void)
{
    if (!vp_tracing)
        return;
    if (!task_id) {
        task_id_fn *found = vp_definition_after_ours(
            "_ZN5torch8autograd25get_current_graph_task_idEv", "libtorch_cpu.");
        task_id = found ? found : no_task_id;
    }
    if (runs_a_task() || !is_in_backward_call())
        return;
    if (caller_thread != &thread)
        set_pass(false);
    int device = __builtin_ctzll(vp_used_devices);
    caller = vp_site_under(device, VP_KIND_TENSOR, 0, NULL);
    caller_thread = &thread;
}

void vp_training_note_step(void)
{
    if (!vp_tracing)
        return;
    if (!runs_a_task())
        set_pass(false);
    thread.step = vp_python_find_code(is_of_optimizer, FRAMES_TO_THE_OPTIMIZER);
    thread.is_in_step = true;
    vp_trace_training(VP_TENSOR_STEP);
}
