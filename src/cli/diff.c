#include "analyze/comparison.h"
#include "analyze/labels.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/input.h"
#include "report/json.h"
#include "report/page.h"
#include "report/report.h"

#include <stdlib.h>

#define SHOWN_HOLDERS 10
#define ROW "%-20s %13s %13s %14s"

enum {
    FLAG_JSON = VP_FIRST_OWN_FLAG,
    FLAG_THRESHOLD,
    FLAG_METRIC
};

struct threshold {
    const char *text; /* NULL for none */
    uint64_t amount, millionths;
    int metric;
};

static void help(void)
{
    puts("Usage: vrampool diff [FLAG...] A B\n\n"
         "Compares run B with run A: figures, and holders at the peak. Each is a log, a\n"
         "trace, or a folder, whose latest run is taken.\n\n"
         "Flags:");
    vp_help_entry("--threshold AMOUNT",
                  "exit with 1 if the metric grew by more than this: 5%, 512M, or a count");
    vp_help_entry("--metric NAME", "the figure that the threshold is for; default peak_live_bytes");
    vp_help_entry("--json", "print JSON");
    vp_input_help();
}

static bool take_threshold(const char *text, struct threshold *threshold)
{
    threshold->text = text;
    threshold->amount = threshold->millionths = 0;
    if (vp_parse_size(text, &threshold->amount) || vp_parse_percent(text, &threshold->millionths))
        return true;
    vp_usage_error(&vp_diff_command,
                   "cannot read --threshold \"%s\": expected a share such as 5%%, a size such as "
                   "512M, or a count",
                   text);
    return false;
}

static bool take_metric(const char *name, struct threshold *threshold)
{
    char names[512];
    struct vp_text list = vp_text_over(names, sizeof names);
    for (threshold->metric = 0; vp_metric_name(threshold->metric); threshold->metric++) {
        if (vp_is_word(name, vp_metric_name(threshold->metric)))
            return true;
        vp_text_add(&list, "%s%s", list.length ? ", " : "", vp_metric_name(threshold->metric));
    }
    vp_usage_error(&vp_diff_command, "unknown --metric \"%s\": expected one of %s", name, names);
    return false;
}

static bool is_known(const struct vp_difference *difference)
{
    return difference->before != VP_UNKNOWN && difference->after != VP_UNKNOWN;
}

static bool exceeds(const struct vp_difference *difference, const struct threshold *threshold)
{
    long double allowed = (long double)difference->before * threshold->millionths / VP_MILLION;
    return threshold->text && is_known(difference) &&
           difference->after - difference->before > allowed + threshold->amount;
}

static void print_row(const struct vp_page *page, const char *name,
                      const struct vp_difference *difference, bool in_bytes)
{
    struct vp_label (*label)(int64_t) = in_bytes ? vp_label_bytes : vp_label_count;
    int64_t change = difference->after - difference->before;
    char text[64] = "", share[32] = "";
    if (is_known(difference) && change)
        snprintf(text, sizeof text, "%c%s", change > 0 ? '+' : '-', label(llabs(change)).text);
    if (*text && difference->before)
        snprintf(share, sizeof share, "  %+.1f%%",
                 100 * (double)change / (double)difference->before);
    vp_page_text(page, 0, ROW "%s", name, label(difference->before).text,
                 label(difference->after).text,
                 *text                  ? text
                 : is_known(difference) ? "same"
                                        : "-",
                 share);
}

static void print_text(const struct vp_comparison *comparison)
{
    struct vp_page page = vp_page_open(stdout);
    vp_page_text(&page, 0, ROW, "", "A", "B", "change");
    for (const struct vp_difference *metric = comparison->metrics;
         metric < comparison->metrics + VP_METRICS; metric++)
        print_row(&page, metric->name, metric, strstr(metric->name, "_bytes"));
    if (comparison->holder_count)
        vp_page_heading(&page, false, "Holders at the peak that differ");
    for (size_t at = 0; at < vp_min(comparison->holder_count, SHOWN_HOLDERS); at++) {
        const struct vp_difference *holder = &comparison->holders[at];
        const char *routine = holder->routine ? holder->routine : "no stack";
        if (holder->name)
            vp_page_text(&page, 0, "%s, under %s", holder->name, routine);
        else
            vp_page_text(&page, 0, "%s", routine);
        print_row(&page, "", holder, true);
    }
    if (comparison->holder_count > SHOWN_HOLDERS)
        vp_page_text(&page, 0, "(%zu more; --json lists them)",
                     comparison->holder_count - SHOWN_HOLDERS);
}

static json_t *difference_json(const struct vp_difference *difference)
{
    return json_pack("{soso}", "a", vp_integer_json(difference->before), "b",
                     vp_integer_json(difference->after));
}

static void print_json(const struct vp_comparison *comparison, bool exceeded)
{
    json_t *metrics = json_object(), *holders = json_array();
    for (int at = 0; at < VP_METRICS; at++)
        vp_json_put(metrics, comparison->metrics[at].name,
                    difference_json(&comparison->metrics[at]));
    for (size_t at = 0; at < comparison->holder_count; at++) {
        json_t *holder = difference_json(&comparison->holders[at]);
        vp_json_put(holder, "library", vp_string_json(comparison->holders[at].name));
        vp_json_put(holder, "routine", vp_string_json(comparison->holders[at].routine));
        json_array_append_new(holders, holder);
    }
    vp_json_print(json_pack("{sisososb}", "format", 1, "metrics", metrics, "holders", holders,
                            "exceeded", exceeded),
                  stdout);
}

static int compare(const struct vp_model *before, const struct vp_model *after,
                   const struct threshold *threshold, bool json)
{
    struct vp_comparison comparison = vp_compare(before, after);
    const struct vp_difference *gated = &comparison.metrics[threshold->metric];
    bool exceeded = exceeds(gated, threshold), undecided = threshold->text && !is_known(gated);
    if (json)
        print_json(&comparison, exceeded);
    else
        print_text(&comparison);
    if (exceeded)
        vp_tell("%s grew by more than %s", gated->name, threshold->text);
    else if (undecided)
        vp_tell("%s is unknown for a run, so the threshold cannot be checked", gated->name);
    free(comparison.holders);
    return exceeded || undecided ? VP_EXIT_FAILURE : VP_EXIT_OK;
}

static int diff(int argc, char **argv)
{
    static const struct option flags[] = {{"json", no_argument, NULL, FLAG_JSON},
                                          {"threshold", required_argument, NULL, FLAG_THRESHOLD},
                                          {"metric", required_argument, NULL, FLAG_METRIC},
                                          VP_INPUT_FLAGS,
                                          {0}};
    struct vp_input before = {.run = "latest"};
    struct threshold threshold = {0};
    bool json = false;
    for (int flag; (flag = vp_next_flag(&vp_diff_command, argc, argv, flags, false)) != -1;) {
        json |= flag == FLAG_JSON;
        bool taken = flag == FLAG_THRESHOLD ? take_threshold(optarg, &threshold)
                     : flag == FLAG_METRIC  ? take_metric(optarg, &threshold)
                                           : flag == FLAG_JSON || vp_input_take_flag(&before, flag);
        if (!taken)
            return vp_help_or_refuse(&vp_diff_command, flag);
    }
    if (argc - optind != 2)
        return vp_usage_error(&vp_diff_command, "name two runs to compare");

    struct vp_input after = before;
    bool found = vp_input_read(&before, argv + optind, 1);
    found &= vp_input_read(&after, argv + optind + 1, 1);
    int status = found ? compare(&before.model, &after.model, &threshold, json) : VP_EXIT_FAILURE;
    vp_input_close(&before);
    vp_input_close(&after);
    return status;
}

const struct vp_command vp_diff_command = {"diff", "compare two runs, with a threshold for CI",
                                           help, diff};
