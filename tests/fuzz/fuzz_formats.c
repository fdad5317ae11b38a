/* A libFuzzer target for the reader that FORMAT names, and all that is made from what it reads. */
#include "analyze/formats/formats.h"
#include "analyze/workload/summary.h"
#include "report/export/exports.h"
#include "report/export/snapshot.h"
#include "report/report.h"

#include <stdlib.h>

extern const struct vp_format FORMAT;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What `plan` and `replay` rely on. */
static bool is_sound(const struct vp_workload *workload)
{
    uint32_t steps = 0;
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        const struct vp_buffer *buffer = &workload->buffers[at];
        if (buffer->size > VP_LARGEST_BUFFER || buffer->canonical > at ||
            buffer->begin >= buffer->end || workload->steps[buffer->begin].buffer != at ||
            (buffer->end != VP_NEVER && workload->steps[buffer->end].buffer != at))
            return false;
        steps += buffer->end == VP_NEVER ? 1 : 2;
    }
    return steps == workload->step_count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static FILE *nowhere;
    struct vp_content content = {"input", data, size};
    if (!size || (!nowhere && !(nowhere = fopen("/dev/null", "we"))) || !vp_format_of(content) ||
        !FORMAT.claims(content))
        return 0;
    struct vp_listener listener = {0};
    struct vp_model model = {.listener = &listener};
    struct vp_workload *list = FORMAT.read(content, &model);
    if (!list && !model.problems)
        abort();
    for (const struct vp_workload *workload = list; workload; workload = workload->next) {
        if (!is_sound(workload))
            abort();
    }
    struct vp_perfetto *perfetto = size % 3 == 0 ? vp_perfetto_begin(nowhere, &listener) : NULL;
    if (size % 3 == 1)
        vp_csv_begin_events(nowhere, &listener);
    if (list)
        vp_workloads_summarize(list, &model);
    vp_snapshot_write(list, 0, nowhere);
    vp_workloads_free(list);
    if (perfetto)
        vp_perfetto_end(perfetto);
    vp_report_text(&model, size % 2, nowhere);
    vp_csv_holders(&model, nowhere);
    (size % 17 ? vp_report_json : vp_report_html)(&model, nowhere);
    vp_model_free(&model);
    return 0;
}
