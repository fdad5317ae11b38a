#include "report/text/errors.h"

#include "analyze/model/comparison.h"
#include "analyze/model/labels.h"
#include "report/report.h"
#include "report/text/stack.h"

#include <math.h>
#include <sys/param.h>

#define SHOWN_OOMS 4

#define BYTES(value) vp_label_bytes(value).text
#define COUNT(value) vp_label_count(value).text
#define SECONDS(value) vp_label_seconds(value).text

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

const struct vp_oom *vp_last_error(const struct vp_model_device *device)
{
    for (int at = device->listed_ooms - 1; at >= 0; at--) {
        if (device->ooms[at].outcome == VP_OUTCOME_ERROR)
            return &device->ooms[at];
    }
    return NULL;
}

void vp_print_error(const struct vp_page *page, const struct vp_oom *error)
{
    if (error->what)
        vp_page_entry(page, "What", "%s", error->what);
    else
        vp_page_entry(page, "What", "A request for %s was refused.", BYTES(error->requested_bytes));
    if (error->stack && error->stack->where &&
        (!error->what || !strstr(error->what, error->stack->where)))
        vp_page_entry(page, "Where", "%s", vp_label_lines(error->stack).text);
    if (error->memory)
        vp_page_entry(page, "Memory", "%s", error->memory);
    if (error->why)
        vp_page_entry(page, "Why", "%s", error->why);
    if (error->advice)
        vp_page_entry(page, "To try", "%s", error->advice);
}

const struct vp_oom *vp_print_first_error(const struct vp_page *page,
                                          const struct vp_process *first,
                                          const struct vp_process *end)
{
    const struct vp_process *failed = NULL;
    const struct vp_oom *chosen = NULL;
    int ordinal = 0, others = -1;
    double chosen_s = NAN;
    for (const struct vp_process *process = first; process != end; process = process->next) {
        for (const struct vp_model_device *device = process->devices; device;
             device = device->next) {
            const struct vp_oom *error = vp_last_error(device);
            if (!error)
                continue;
            others++;
            double time_s = vp_process_start_s(process) + error->time_s;
            /* An error that its program survived matters less than one that ended another. */
            int worse = chosen ? vp_process_died(process) - vp_process_died(failed) : 1;
            if (worse < 0 || (!worse && !(time_s < chosen_s)))
                continue;
            failed = process;
            chosen = error;
            chosen_s = time_s;
            ordinal = device->ordinal;
        }
    }
    if (!chosen)
        return NULL;
    vp_page_heading(page, true, "Out of memory on GPU %d: %s", ordinal,
                    vp_process_title(failed).text);
    vp_print_error(page, chosen);
    if (failed->exit_status == 0)
        vp_page_entry(page, "Then", "The program went on, and exited with status 0.");
    if (others)
        vp_page_entry(page, "Also", "%d more device%s of this run had errors; see below.", others,
                      plural(others));
    return chosen;
}

static void print_refusal(const struct vp_page *page, const struct vp_oom *oom)
{
    vp_page_entry(page, "", "%s at %s, with %s owned%s",
                  oom->facts.call && oom->requested_bytes == VP_UNKNOWN
                      ? oom->facts.call
                      : BYTES(oom->requested_bytes),
                  SECONDS(oom->time_s), BYTES(oom->owned_bytes),
                  strcmp(oom->cause, "limit") == 0 ? ", by the limit" : "");
}

static void print_some(const struct vp_page *page, const struct vp_model_device *device,
                       enum vp_oom_outcome outcome, int listed)
{
    for (int at = 0, seen = 0; at < device->listed_ooms; at++) {
        if (device->ooms[at].outcome == outcome && (++seen < SHOWN_OOMS || seen == listed))
            print_refusal(page, &device->ooms[at]);
    }
}

void vp_print_refusals(const struct vp_page *page, const struct vp_model_device *device)
{
    int listed[VP_OUTCOME_UNKNOWN + 1] = {0};
    for (int at = 0; at < device->listed_ooms; at++)
        listed[device->ooms[at].outcome]++;
    int64_t errors = vp_device_error_count(device);
    int64_t refusals =
        MAX(device->figures.oom_count, device->listed_ooms - listed[VP_OUTCOME_ERROR]);
    if (errors > 0) {
        vp_page_entry(page, "Out of memory", "%s error%s%s", COUNT(errors), plural(errors),
                      errors > MIN(listed[VP_OUTCOME_ERROR], SHOWN_OOMS) ? ", among them:" : ":");
        print_some(page, device, VP_OUTCOME_ERROR, listed[VP_OUTCOME_ERROR]);
        if (refusals > errors)
            vp_page_entry(page, "", "%s allocations refused in all, with retries", COUNT(refusals));
    } else if (!refusals) {
        vp_page_entry(page, "Out of memory", "%s", device->figures.oom_count ? "-" : "never");
    } else if (listed[VP_OUTCOME_RECOVERED] && !listed[VP_OUTCOME_UNKNOWN]) {
        vp_page_entry(page, "Out of memory", "no error: the framework got over %s refusal%s",
                      COUNT(refusals), plural(refusals));
    } else {
        vp_page_entry(page, "Out of memory", "%s allocation%s refused%s", COUNT(refusals),
                      plural(refusals),
                      !device->listed_ooms                                     ? ""
                      : refusals > MIN(listed[VP_OUTCOME_UNKNOWN], SHOWN_OOMS) ? ", among them:"
                                                                               : ":");
        print_some(page, device, VP_OUTCOME_UNKNOWN, listed[VP_OUTCOME_UNKNOWN]);
        vp_page_entry(page, "", "whether that reached the program as an error is unknown");
    }
}
