#include "cli/reports/export_xla.h"

#include "analyze/plan/plan.h"
#include "cli/common/command.h"
#include "cli/common/output.h"
#include "cli/common/workload_input.h"
#include "report/export/xla.h"

#include <stdlib.h>
#include <string.h>

/* xprof lists a module by its file's name, less the ending. */
static const char *module_name_of(struct vp_model *model, const char *output_path)
{
    const char *file = output_path && strcmp(output_path, "-") ? basename(output_path) : "vrampool";
    const char *ending = strstr(file, ".hlo_proto.pb");
    return vp_model_text(model, "%.*s", (int)(ending ? (size_t)(ending - file) : strlen(file)),
                         file);
}

static bool is_said_before(const struct vp_workload *list, const struct vp_note *note)
{
    for (; list; list = list->next) {
        for (const struct vp_note *other = list->notes; other; other = other->next) {
            if (strcmp(other->text, note->text) == 0)
                return other != note;
        }
    }
    return false;
}

static void say_notes(const struct vp_workload *list)
{
    int space = 0;
    for (const struct vp_workload *workload = list; workload; workload = workload->next, space++) {
        for (const struct vp_note *note = workload->notes; note; note = note->next) {
            if (!is_said_before(list, note))
                vp_tell("%s", note->text);
        }
        if (workload->device != space)
            vp_tell("device %d is written as memory space %d", workload->device, space);
    }
}

static void write_plans(const struct vp_workload *list, const char *module_name, FILE *out)
{
    size_t count = 0;
    for (const struct vp_workload *workload = list; workload; workload = workload->next)
        count++;
    struct vp_plan *plans = vp_model_allocate(count * sizeof *plans);
    struct vp_xla_arena *arenas = vp_model_allocate(count * sizeof *arenas);
    for (size_t at = 0; at < count; at++, list = list->next) {
        plans[at] = vp_plan_make(list, 0, 0);
        arenas[at] = (struct vp_xla_arena){list, plans[at].offsets, plans[at].packed_bytes};
    }
    vp_xla_write(arenas, count, module_name, out);
    for (size_t at = 0; at < count; at++)
        vp_plan_free(&plans[at]);
    free(plans);
    free(arenas);
}

int vp_export_xla(struct vp_input *input, const char *path, const char *output_path)
{
    struct vp_output output;
    if (!vp_output_open(&output, output_path))
        return VP_EXIT_FAILURE;
    struct vp_workload *list = vp_input_read_workloads(input, path);
    if (list)
        write_plans(list, module_name_of(&input->model, output_path), output.stream);
    bool succeeded = vp_output_close(&output, list) && list;
    say_notes(list);
    vp_workloads_free(list);
    vp_input_close(input);
    return succeeded ? VP_EXIT_OK : VP_EXIT_FAILURE;
}
