#include "cli/reports/export_snapshot.h"

#include "analyze/model/labels.h"
#include "analyze/workload/tensors.h"
#include "cli/common/command.h"
#include "cli/common/output.h"
#include "cli/common/workload_input.h"
#include "report/export/snapshot.h"

#include <math.h>

static bool has_tensors(const struct vp_workload *list, struct vp_model *model)
{
    for (const struct vp_workload *workload = list; workload; workload = workload->next) {
        if (workload->tensors)
            return true;
    }
    if (list)
        vp_model_add_problem(
            model, list->path, VP_UNKNOWN,
            "it has none of PyTorch's tensors, which a snapshot is made of. Record "
            "a PyTorch program with VRAMPOOL_TENSORS on, or use --format perfetto");
    return false;
}

static void say_what_is_left_out(const struct vp_workload *workload)
{
    const struct vp_stretch *stretch = workload->tensors;
    if (!stretch) {
        vp_tell("GPU %d has no tensors, and is left out", workload->device);
        return;
    }
    if (stretch->event_count > VP_MOST_SNAPSHOT_EVENTS)
        vp_tell("GPU %d: the snapshot has the last %s of %s events, and the tensors that were live "
                "before them",
                workload->device, vp_label_count(VP_MOST_SNAPSHOT_EVENTS).text,
                vp_label_count((int64_t)stretch->event_count).text);
    else if (stretch->state.sequence)
        vp_tell("GPU %d: the snapshot has the run from %s on, and the tensors that were live then",
                workload->device, vp_label_seconds(stretch->state.time_s).text);
    if (stretch->stops_early)
        vp_tell("GPU %d: the trace lacks the run's last events, so the snapshot stops early",
                workload->device);
    if (workload->cache.least_bytes > (int64_t)vp_workload_peak(workload).bytes)
        vp_tell("GPU %d: the whole run's peak of %s lies outside the snapshot; 'vrampool report' "
                "has its holders",
                workload->device, vp_label_bytes(workload->cache.least_bytes).text);
}

int vp_export_snapshot(struct vp_input *input, const char *path, const char *output_path)
{
    struct vp_output output;
    if (!vp_output_open(&output, output_path))
        return VP_EXIT_FAILURE;
    struct vp_workload *list = vp_input_read_workloads(input, path);
    const struct vp_process *process = input->model.processes;
    bool is_written = has_tensors(list, &input->model);
    if (is_written) {
        vp_snapshot_write(list, process ? fmax(vp_process_start_s(process), 0) : 0, output.stream);
        for (const struct vp_workload *workload = list; workload; workload = workload->next)
            say_what_is_left_out(workload);
    }
    bool succeeded = vp_output_close(&output, is_written) && is_written;
    vp_workloads_free(list);
    vp_input_close(input);
    return succeeded ? VP_EXIT_OK : VP_EXIT_FAILURE;
}
