#include "cli/common/workload_input.h"

#include "analyze/formats/own_trace.h"
#include "analyze/model/labels.h"

struct hearing {
    struct vp_own_trace trace;
    struct vp_workload *list;
};

static void hear_memory(void *self, const struct vp_process *process,
                        const struct vp_memory_event *event)
{
    vp_own_trace_hear(&((struct hearing *)self)->trace, process, event);
}

static void hear_state(void *self, const struct vp_process *process, int device,
                       const struct vp_tensor_state *state)
{
    vp_own_trace_hear_state(&((struct hearing *)self)->trace, process, device, state);
}

static void hear_glimpse(void *self, const struct vp_process *process, int device,
                         const struct vp_tensor_state *state)
{
    vp_own_trace_hear_glimpse(&((struct hearing *)self)->trace, process, device, state);
}

static void hear_tensor(void *self, const struct vp_process *process, int device,
                        const struct vp_tensor_event *event)
{
    vp_own_trace_hear_tensor(&((struct hearing *)self)->trace, process, device, event);
}

static void hear_workloads(void *self, struct vp_workload *list)
{
    struct hearing *hearing = self;
    vp_workloads_free(hearing->list);
    hearing->list = list;
}

static struct vp_workload *note_errors(struct vp_workload *list, struct vp_model *model)
{
    for (struct vp_workload *workload = list; workload; workload = workload->next) {
        if (workload->error_count > 0)
            vp_workload_note(
                workload,
                vp_model_text(
                    model,
                    "The run was refused memory %s time%s. Those requests, and what would have "
                    "followed them, are left out: 'vrampool report' lists them.",
                    vp_label_count(workload->error_count).text,
                    workload->error_count == 1 ? "" : "s"));
    }
    return list;
}

struct vp_workload *vp_input_read_workloads(struct vp_input *input, const char *path)
{
    struct hearing hearing = {0};
    char *paths[] = {(char *)path};
    input->listener = (struct vp_listener){.self = &hearing,
                                           .memory = hear_memory,
                                           .tensor_state = hear_state,
                                           .tensor_glimpse = hear_glimpse,
                                           .tensor = hear_tensor,
                                           .workloads = hear_workloads};
    vp_input_read(input, paths, path != NULL);
    input->listener = (struct vp_listener){0};
    struct vp_workload *traced =
        vp_own_trace_finish(&hearing.trace, path ? path : vp_input_default_folder(), &input->model);
    if (traced)
        hear_workloads(&hearing, traced);
    return note_errors(hearing.list, &input->model);
}

static struct vp_workload *choose(struct vp_workload *list, int device)
{
    struct vp_workload *fullest = NULL;
    uint64_t most_bytes = 0;
    for (struct vp_workload *workload = list; workload; workload = workload->next) {
        if (workload->device == device || (device == VP_FULLEST_DEVICE && !list->next))
            return workload;
        if (device != VP_FULLEST_DEVICE)
            continue;
        uint64_t bytes =
            vp_max(vp_workload_peak(workload).bytes, (uint64_t)workload->cache.least_bytes);
        if (!fullest || bytes > most_bytes) {
            fullest = workload;
            most_bytes = bytes;
        }
    }
    return fullest;
}

struct vp_workload *vp_input_choose_workload(struct vp_input *input, struct vp_workload *list,
                                             int device)
{
    struct vp_workload *chosen = choose(list, device);
    char others[512] = "";
    for (const struct vp_workload *other = list; other; other = other->next) {
        size_t used = strlen(others);
        if (other != chosen)
            snprintf(others + used, sizeof others - used, "%s%d", used ? ", " : "", other->device);
    }
    if (list && !chosen)
        vp_model_add_problem(&input->model, list->path, VP_UNKNOWN,
                             "it has no allocations on device %d, only on %s", device, others);
    else if (*others)
        vp_workload_note(chosen, vp_model_text(&input->model,
                                               "This is device %d. The file also has %s: choose "
                                               "with --device.",
                                               chosen->device, others));
    return chosen;
}
