#include "report/json/json.h"
#include "report/report.h"

#include <stdlib.h>

#define MOST_DATA_BYTES 4500000
#define MOST_HOLDERS 4096
#define FEWEST_SLOTS 8
#define LEAST_HOLDER_BYTES 70 /* its keys and punctuation */
#define FLAGS (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12))

/* The page on either side of its data; the build makes them from html/. */
extern const char vp_html_before[], vp_html_after[];

/* With no "<" in it, no text can end the script that holds the data. */
static size_t print_data(const char *text, FILE *out)
{
    size_t length = 0;
    for (; *text; text++) {
        const char *piece = *text == '<' ? "\\u003c" : (char[]){*text, '\0'};
        length += strlen(piece);
        if (out)
            fputs(piece, out);
    }
    return length;
}

static size_t listed_holders(const struct vp_model *model, size_t most)
{
    size_t count = 0;
    for (const struct vp_process *process = model->processes; process; process = process->next) {
        for (const struct vp_model_device *device = process->devices; device;
             device = device->next) {
            count += vp_min(device->at_peak.count, most) + vp_min(device->at_end.count, most);
            count += vp_min(device->tensors_at_peak.holders.count, most) +
                     vp_min(device->tensors_at_end.holders.count, most);
            for (int at = 0; at < device->listed_ooms; at++)
                count += vp_min(device->ooms[at].holders.count, most) +
                         vp_min(device->ooms[at].tensors.holders.count, most);
        }
    }
    return count;
}

static json_t *gauges_json(void)
{
    json_t *gauges = json_array();
    for (const struct vp_gauge_field *gauge = vp_gauge_fields; gauge->name; gauge++)
        json_array_append_new(gauges,
                              json_pack("{ssss}", "name", gauge->name, "help", gauge->help));
    return gauges;
}

/* Most levels stay the same for long, so a run of one value becomes [value, count]. */
static json_t *packed_series(const json_t *series)
{
    json_t *packed = json_array();
    for (size_t at = 0, end; at < json_array_size(series); at = end) {
        json_t *value = json_array_get(series, at);
        for (end = at + 1; json_equal(value, json_array_get(series, end));)
            end++;
        json_array_append_new(packed, end - at > 1
                                          ? json_pack("[OI]", value, (json_int_t)(end - at))
                                          : json_incref(value));
    }
    return packed;
}

static void pack_each_series(json_t *object)
{
    for (void *member = json_object_iter(object); member;
         member = json_object_iter_next(object, member)) {
        const json_t *value = json_object_iter_value(member);
        if (json_is_array(value))
            json_object_iter_set_new(object, member, packed_series(value));
    }
}

static void pack_timelines(const json_t *data)
{
    static const char *const names[] = {"timeline", "activity", "tensor_timeline", "first_steps"};
    size_t process_at, device_at;
    const json_t *process, *device;
    json_array_foreach (json_object_get(data, "processes"), process_at, process) {
        json_array_foreach (json_object_get(process, "devices"), device_at, device) {
            for (size_t at = 0; at < sizeof names / sizeof *names; at++) {
                json_t *timeline = json_object_get(device, names[at]);
                pack_each_series(timeline);
                pack_each_series(json_object_get(timeline, "categories"));
            }
        }
    }
}

static void tighten(struct vp_page_budget *budget)
{
    budget->holders /= 4;
    budget->slots =
        (int)vp_max((uint64_t)budget->slots / (budget->holders > 256 ? 1 : 3), FEWEST_SLOTS);
}

void vp_report_html(const struct vp_model *model, FILE *out)
{
    struct vp_page_budget budget = {MOST_HOLDERS, VP_TIMELINE_SLOTS};
    char *text;
    /* A page that cannot fit is not worth building. */
    while (budget.holders > 1 &&
           listed_holders(model, budget.holders) > MOST_DATA_BYTES / LEAST_HOLDER_BYTES)
        tighten(&budget);
    for (;;) {
        json_t *data = vp_model_json(model, &budget);
        vp_json_put(data, "gauges", gauges_json());
        pack_timelines(data);
        text = json_dumps(data, FLAGS);
        json_decref(data);
        size_t bytes = text ? print_data(text, NULL) : 0;
        if (bytes <= MOST_DATA_BYTES || budget.holders == 1)
            break;
        free(text);
        /* Each tightening leaves at least a quarter. */
        for (; bytes > MOST_DATA_BYTES && budget.holders > 1; bytes /= 4)
            tighten(&budget);
    }
    fputs(vp_html_before, out);
    print_data(text ? text : "null", out);
    fputs(vp_html_after, out);
    free(text);
}
