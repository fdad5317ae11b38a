#include "report/commands/growth.h"

#include "analyze/model/labels.h"
#include "report/json/json.h"
#include "report/report.h"
#include "report/text/holders.h"
#include "report/text/tensors.h"

#include <math.h>
#include <stdlib.h>

#define SHOWN_TENSORS 8
#define SHOWN_HOLDERS 5

#define BYTES(value) vp_label_bytes(value).text
#define SECONDS(value) vp_label_seconds(value).text

static void print_total(const struct vp_page *page, const char *label,
                        const struct vp_change_since *change, const struct vp_model_device *device,
                        double since_s)
{
    int64_t growth = change->after_bytes - change->before_bytes;
    if (growth)
        vp_page_entry(page, label, "%c%s, from %s to %s", growth > 0 ? '+' : '-',
                      BYTES(llabs(growth)), BYTES(change->before_bytes),
                      BYTES(change->after_bytes));
    else
        vp_page_entry(page, label, "no change, at %s", BYTES(change->after_bytes));
    if (!change->has_holders)
        vp_page_entry(page, "",
                      "No trace covers that time, so this is the log's total, counted from %s.",
                      SECONDS(change->from_s));
    else if (!change->is_exact && change->from_s > since_s)
        vp_page_entry(page, "", "The files no longer reach back to %s, so this is counted from %s.",
                      SECONDS(since_s), SECONDS(change->from_s));
    else if (!change->is_exact)
        vp_page_entry(page, "",
                      "The files no longer have each event near %s, so this is counted from %s.",
                      SECONDS(since_s), SECONDS(change->from_s));
    if (change->until_s > 0)
        vp_page_entry(page, "",
                      "That is up to %s: after it the program only freed tensors, and exited.",
                      SECONDS(change->until_s));
    if (change->has_holders && !isnan(device->trace_stop_s))
        vp_page_entry(page, "", "The trace stops at %s, and so does this count.",
                      SECONDS(device->trace_stop_s));
}

static void print_device(const struct vp_page *page, const struct vp_process *process,
                         const struct vp_model_device *device, const struct vp_device_growth *grown)
{
    vp_page_heading(page, true, "%s, GPU %d", vp_process_title(process).text, device->ordinal);
    if (isnan(grown->since_s)) {
        vp_page_text(page, 2, "It has no such mark or time.");
        return;
    }
    vp_page_entry(page, "Since", "%s%s after its start, up to its %s at %s",
                  grown->is_mark ? "the mark, " : "", SECONDS(grown->since_s),
                  process->ended == VP_ENDED_RUNNING ? "latest record" : "end",
                  SECONDS(process->duration_s));
    if (grown->tensors.known) {
        print_total(page, "Tensors", &grown->tensors, device, grown->since_s);
        vp_print_tensor_rows(page, &grown->tensors.grown, SHOWN_TENSORS);
    }
    if (grown->live.known) {
        print_total(page, "Live", &grown->live, device, grown->since_s);
        vp_print_holder_rows(page, &grown->live.grown, SHOWN_HOLDERS, true);
    }
}

void vp_report_growth_text(const struct vp_model *model, struct vp_growth *growth, bool in_full,
                           FILE *out)
{
    struct vp_page page = vp_page_open(out);
    page.in_full = in_full;
    vp_page_text(&page, 0, "What has grown: the change in all, and the holders that gained");
    for (const struct vp_process *process = model->processes; process; process = process->next) {
        for (const struct vp_model_device *device = process->devices; device;
             device = device->next) {
            struct vp_device_growth grown = vp_growth_of(growth, process, device);
            print_device(&page, process, device, &grown);
            vp_device_growth_free(&grown);
        }
    }
}

static json_t *change_json(const struct vp_change_since *change)
{
    if (!change->known)
        return NULL;
    json_t *object = json_object();
    vp_json_put(object, "from_s", vp_real_json(change->from_s));
    vp_json_put(object, "until_s", change->until_s > 0 ? vp_real_json(change->until_s) : NULL);
    vp_json_put(object, "exact", json_boolean(change->is_exact));
    vp_json_put(object, "before_bytes", json_integer(change->before_bytes));
    vp_json_put(object, "after_bytes", json_integer(change->after_bytes));
    vp_json_put(object, "holders", change->has_holders ? vp_holders_json(&change->grown) : NULL);
    return object;
}

static json_t *growth_json(const struct vp_device_growth *grown)
{
    if (isnan(grown->since_s))
        return NULL;
    json_t *object = json_object();
    vp_json_put(object, "time_s", vp_real_json(grown->since_s));
    vp_json_put(object, "tensors", change_json(&grown->tensors));
    vp_json_put(object, "live", change_json(&grown->live));
    return object;
}

static void add_growth(void *growth, const struct vp_process *process, json_t *object)
{
    size_t place = 0;
    for (const struct vp_model_device *device = process->devices; device; device = device->next) {
        struct vp_device_growth grown = vp_growth_of(growth, process, device);
        vp_json_put(json_array_get(json_object_get(object, "devices"), place++), "since",
                    growth_json(&grown));
        vp_device_growth_free(&grown);
    }
}

void vp_report_growth_json(const struct vp_model *model, struct vp_growth *growth, FILE *out)
{
    vp_report_json_with(model, add_growth, growth, out);
}
