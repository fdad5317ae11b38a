/* A libFuzzer target for the log's reader, or with READS_TRACE the trace's, and all that is made
 * from what they read. */
#include "analyze/files/log.h"
#include "analyze/files/trace_file.h"
#include "analyze/findings/findings.h"
#include "analyze/formats/own_trace.h"
#include "report/export/exports.h"
#include "report/report.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#ifdef READS_TRACE
/* A changed record would only ever fail its check, so half of the inputs get theirs put right. */
static void repair(uint8_t *data, size_t size)
{
    for (size_t at = sizeof(struct vp_trace_header), words; at + VP_WORD <= size;
         at += (1 + words) * VP_WORD) {
        uint32_t tag;
        memcpy(&tag, data + at, VP_WORD);
        words = vp_min(vp_tag_words(tag), (size - at) / VP_WORD - 1);
        tag = vp_tag_of(vp_tag_type(tag), data + at + VP_WORD, words);
        memcpy(data + at, &tag, VP_WORD);
    }
}

static void hear(void *own, const struct vp_process *process, const struct vp_memory_event *event)
{
    vp_own_trace_hear(own, process, event);
}

static void read_input(uint8_t *data, size_t size, FILE *stream, struct vp_model *model)
{
    struct vp_own_trace own = {0};
    const struct vp_listener *given = model->listener, for_workloads = {&own, .memory = hear};
    if (size % 8 < 4)
        repair(data, size);
    if (!VP_LISTENS(model, memory))
        model->listener = &for_workloads;
    struct vp_trace_file *trace = vp_trace_file_begin(model);
    vp_trace_file_read(trace, stream, "input");
    vp_trace_file_end(trace);
    vp_workloads_free(vp_own_trace_finish(&own, "input", model));
    model->listener = given;
}
#else
static void read_input(uint8_t *data, size_t size, FILE *stream, struct vp_model *model)
{
    struct vp_records records = {.model = model, .path = "input"};
    (void)data, (void)size;
    vp_log_read(stream, &records);
    vp_records_finish(&records);
}
#endif

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static FILE *nowhere;
    if (!size || (!nowhere && !(nowhere = fopen("/dev/null", "we"))))
        return 0;
    uint8_t *copy = memcpy(vp_model_allocate(size), data, size);
    FILE *stream = fmemopen(copy, size, "r");
    struct vp_listener listener = {0};
    struct vp_model model = {.listener = &listener};
    struct vp_perfetto *perfetto = size % 3 == 0 ? vp_perfetto_begin(nowhere, &listener) : NULL;
    if (size % 3 == 1) {
        vp_csv_begin_samples(nowhere, &listener);
        vp_csv_begin_events(nowhere, &listener);
    }
    read_input(copy, size, stream, &model);
    if (perfetto)
        vp_perfetto_end(perfetto);
    for (const struct vp_process *process = model.processes; process; process = process->next) {
        vp_findings_in_log(&model, process);
        vp_prometheus_print(&process, 1, nowhere);
    }
    vp_model_sort(&model);
    vp_report_text(&model, size % 2, nowhere);
    vp_csv_holders(&model, nowhere);
    (size % 17 ? vp_report_json : vp_report_html)(&model, nowhere);
    vp_model_free(&model);
    fclose(stream);
    free(copy);
    return 0;
}
