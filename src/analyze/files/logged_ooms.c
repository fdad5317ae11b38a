#include "analyze/files/logged_ooms.h"

#include "analyze/ooms/list.h"

#include <math.h>

#define STILL_TRUE_S 3 /* NVML can take seconds to start */

static int64_t integer_field(const json_t *record, const char *name)
{
    return vp_integer_read(json_object_get(record, name));
}

static const char *text_field(struct vp_model *model, const json_t *record, const char *name)
{
    const char *text = json_string_value(json_object_get(record, name));
    return text ? vp_model_text(model, "%.64s", text) : NULL;
}

static enum vp_oom_outcome outcome_of(const json_t *record)
{
    const char *name = json_string_value(json_object_get(record, "outcome"));
    for (enum vp_oom_outcome outcome = 0; name && outcome < VP_OUTCOMES; outcome++) {
        if (strcmp(name, vp_oom_outcome_name(outcome)) == 0)
            return outcome;
    }
    return VP_OUTCOME_UNKNOWN;
}

static struct vp_other_processes others_of(const json_t *record)
{
    return (struct vp_other_processes){
        integer_field(record, "other_bytes"), integer_field(record, "other_count"),
        integer_field(record, "other_pid"), integer_field(record, "other_pid_bytes")};
}

int vp_logged_ooms_take(struct vp_model *model, struct vp_model_device *device,
                        const json_t *record, const struct vp_figures *gauges)
{
    struct vp_oom news = vp_oom_at(gauges->time_s);
    const char *cause = text_field(model, record, "cause");
    int64_t number = integer_field(record, "number");
    snprintf(news.cause, sizeof news.cause, "%s", cause ? cause : "");
    news.requested_bytes = integer_field(record, "requested_bytes");
    news.live_bytes = gauges->live_bytes;
    news.owned_bytes = gauges->owned_bytes;
    news.cached_bytes = gauges->cached_bytes;
    news.outcome = outcome_of(record);
    news.facts =
        (struct vp_oom_facts){.number = number == VP_UNKNOWN ? 0 : (uint64_t)number,
                              .refused_bytes = integer_field(record, "refused_bytes"),
                              .free_bytes = integer_field(record, "free_bytes"),
                              .driver_idle_bytes = gauges->driver_idle_bytes,
                              .tensor_bytes = gauges->tensor_bytes,
                              .framework_cached_bytes = gauges->framework_cached_bytes,
                              .untracked_bytes = gauges->untracked_bytes,
                              .context_bytes = gauges->context_bytes,
                              .code_bytes = gauges->code_bytes,
                              .untracked_is_own = strcmp(gauges->untracked_scope, "process") == 0,
                              .others = others_of(record),
                              .call = text_field(model, record, "call"),
                              .cache = vp_oom_cache_named(text_field(model, record, "cache"))};
    const struct vp_oom *earlier =
        vp_ooms_find(device->ooms, device->listed_ooms, news.facts.number);
    if (earlier && earlier->facts.others.bytes > news.facts.others.bytes)
        news.facts.others = earlier->facts.others;
    int change = vp_ooms_error_change(device->ooms, device->listed_ooms, &news);
    vp_ooms_add(device->ooms, &device->listed_ooms, news);
    return change;
}

void vp_logged_ooms_take_others(struct vp_model_device *device, const json_t *record)
{
    double time_s = vp_real_read(json_object_get(record, "time_s"));
    int64_t first = integer_field(record, "number");
    struct vp_other_processes others = others_of(record);
    /* The larger of the readings before and after: a neighbour may have come or gone between. */
    for (struct vp_oom *oom = device->ooms; oom < device->ooms + device->listed_ooms; oom++) {
        if (first != VP_UNKNOWN && oom->facts.number >= (uint64_t)first &&
            fabs(time_s - oom->time_s) <= STILL_TRUE_S && others.bytes > oom->facts.others.bytes)
            oom->facts.others = others;
    }
}
