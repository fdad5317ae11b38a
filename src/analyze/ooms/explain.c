#include "analyze/ooms/explain.h"

#include "analyze/ooms/verdict.h"

#include <utlist.h>

#define MOST_FINDINGS 4 /* of a device's errors */

/* They go first, as nothing else in a report matters as much. */
static void add_finding(struct vp_model *model, const struct vp_process *process,
                        const struct vp_oom_verdict *verdict, const char *kind, const char *message)
{
    const struct vp_stack *stack = verdict->stack ? verdict->stack : &vp_no_stack;
    struct vp_finding *finding = vp_model_allocate(sizeof *finding);
    *finding = (struct vp_finding){.kind = kind,
                                   .message = vp_model_copy(message),
                                   .advice = verdict->oom->advice
                                                 ? verdict->oom->advice
                                                 : "Look at who held memory at that moment.",
                                   .process = process,
                                   .device = verdict->device->ordinal,
                                   .stack = stack,
                                   .where = stack->where,
                                   .bytes = verdict->bytes};
    DL_PREPEND(model->findings, finding);
}

static bool is_repeat(const struct vp_oom_verdict *verdict, const struct vp_oom_verdict *told,
                      int count)
{
    for (int at = 0; at < count; at++) {
        if (told[at].diagnosis == verdict->diagnosis &&
            vp_text_compare(told[at].stack ? told[at].stack->where : NULL,
                            verdict->stack ? verdict->stack->where : NULL) == 0)
            return true;
    }
    return false;
}

static void explain_device(struct vp_model *model, const struct vp_process *process,
                           struct vp_model_device *device)
{
    struct vp_oom_verdict told[MOST_FINDINGS];
    int count = 0;
    for (int at = device->listed_ooms - 1; at >= 0; at--) {
        struct vp_oom *oom = &device->ooms[at];
        if (oom->outcome != VP_OUTCOME_ERROR)
            continue;
        struct vp_oom_verdict verdict = vp_oom_judge(model, process, device, oom);
        oom->diagnosis = verdict.diagnosis;
        oom->what = vp_oom_what(model, &verdict);
        oom->memory = vp_oom_memory(model, &verdict);
        oom->parts = vp_oom_parts(model, &verdict);
        oom->why = vp_oom_why(model, &verdict);
        oom->advice = vp_oom_advice(model, &verdict);
        if (count < MOST_FINDINGS && !is_repeat(&verdict, told, count))
            told[count++] = verdict;
    }
    while (count--) {
        const struct vp_oom *oom = told[count].oom;
        if (oom->diagnosis == VP_DIAGNOSIS_FRAGMENTATION)
            add_finding(model, process, &told[count], "fragmentation", oom->why);
        add_finding(model, process, &told[count], "out_of_memory",
                    vp_model_text(model, "%s %s", oom->what, oom->why));
    }
}

void vp_ooms_explain(struct vp_model *model, struct vp_process *process)
{
    for (struct vp_model_device *device = process->devices; device; device = device->next)
        explain_device(model, process, device);
}
