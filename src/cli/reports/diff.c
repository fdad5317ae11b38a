#include "analyze/model/comparison.h"
#include "analyze/model/labels.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/common/command.h"
#include "cli/common/input.h"
#include "report/json/json.h"
#include "report/report.h"
#include "report/text/page.h"

#include <stdlib.h>
#include <sys/param.h>

#define SHOWN_HOLDERS 10
#define ROW "%-22s %13s %13s %14s"

struct threshold {
    const char *text; /* NULL for none */
    uint64_t amount, millionths;
    int metric;
};

struct request {
    struct threshold threshold;
    bool json;
    struct vp_input input;
};

static bool take_threshold(const struct vp_given_flag *given, void *field)
{
    struct threshold *threshold = field;
    threshold->text = given->value;
    threshold->amount = threshold->millionths = 0;
    return vp_parse_size(given->value, &threshold->amount) ||
           vp_parse_percent(given->value, &threshold->millionths) ||
           vp_flag_refuse(given, "a share such as 5%%, a size such as 512M, or a count");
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

static void print_rest(const struct vp_page *page, size_t count)
{
    if (count > SHOWN_HOLDERS)
        vp_page_text(page, 0, "(%zu more; --json lists them)", count - SHOWN_HOLDERS);
}

static void print_tensors(const struct vp_page *page, const struct vp_comparison *comparison)
{
    if (comparison->tensors.count)
        vp_page_heading(page, false, "Tensors at the peak that differ");
    for (size_t at = 0; at < comparison->categories.count; at++)
        print_row(page, comparison->categories.of[at].name, &comparison->categories.of[at], true);
    for (size_t at = 0; at < vp_min(comparison->tensors.count, SHOWN_HOLDERS); at++) {
        const struct vp_difference *line = &comparison->tensors.of[at];
        if (!at)
            fputc('\n', page->out);
        vp_page_text(page, 0, "%s, %s%s", line->name,
                     line->stack->where ? "under " : "with no stack",
                     line->stack->where ? line->stack->where : "");
        print_row(page, "", line, true);
    }
    print_rest(page, comparison->tensors.count);
}

/* A cache gets one row, since the routine that made it grow need not be one that uses it. */
static void print_holders(const struct vp_page *page, const struct vp_comparison *comparison)
{
    const struct vp_difference *all = comparison->holders.of,
                               *end = all + comparison->holders.count;
    size_t rows = 0;
    for (const struct vp_difference *holder = all; holder < end; holder++) {
        const char *cache = holder->stack->cache;
        const char *routine = holder->stack->routine ? holder->stack->routine : "no stack";
        struct vp_difference sum = *holder;
        const struct vp_difference *other = all;
        while (cache && other->stack->cache != cache)
            other++;
        if ((cache && other != holder) ||
            (comparison->has_tensors &&
             vp_holder_is_pytorchs(&(struct vp_holder){.stack = holder->stack})))
            continue;
        for (other = holder + 1; cache && other < end; other++) {
            sum.before = vp_sum(sum.before, other->stack->cache == cache ? other->before : 0);
            sum.after = vp_sum(sum.after, other->stack->cache == cache ? other->after : 0);
        }
        if (sum.before == sum.after || rows++ >= SHOWN_HOLDERS)
            continue;
        if (rows == 1)
            vp_page_heading(page, false, "Holders at the peak that differ");
        if (cache)
            vp_page_text(page, 0, "%s's cache, in the parts that differ", cache);
        else if (holder->name)
            vp_page_text(page, 0, "%s, under %s", holder->name, routine);
        else
            vp_page_text(page, 0, "%s", routine);
        print_row(page, "", &sum, true);
    }
    print_rest(page, rows);
}

static void print_text(const struct vp_comparison *comparison, const struct vp_difference *gated)
{
    struct vp_page page = vp_page_open(stdout);
    if (comparison->deaths.before || comparison->deaths.after)
        vp_page_text(&page, 0, "%s died, so %s figures may stop short of what the work needs.",
                     !comparison->deaths.before ? "B"
                     : comparison->deaths.after ? "Both runs"
                                                : "A",
                     comparison->deaths.before && comparison->deaths.after ? "their" : "its");
    vp_page_text(&page, 0, ROW, "", "A", "B", "change");
    for (const struct vp_difference *metric = comparison->metrics;
         metric < comparison->metrics + VP_METRICS; metric++) {
        bool in_bytes = strstr(metric->name, "_bytes");
        if (metric == gated || MAX(metric->before, metric->after) >= (in_bytes ? 1 : 0))
            print_row(&page, metric->name, metric, in_bytes);
    }
    print_tensors(&page, comparison);
    print_holders(&page, comparison);
}

static json_t *difference_json(const struct vp_difference *difference)
{
    return json_pack("{soso}", "a", vp_integer_json(difference->before), "b",
                     vp_integer_json(difference->after));
}

static json_t *holders_json(const struct vp_differences *differences, bool are_tensors)
{
    json_t *list = json_array();
    for (size_t at = 0; at < differences->count; at++) {
        const struct vp_difference *difference = &differences->of[at];
        json_t *holder = difference_json(difference);
        vp_json_put(holder, are_tensors ? "category" : "library", vp_string_json(difference->name));
        vp_json_put(holder, "routine", vp_string_json(difference->stack->routine));
        if (are_tensors)
            vp_json_put(holder, "where", vp_string_json(difference->stack->where));
        else if (difference->stack->cache)
            vp_json_put(holder, "cache", vp_string_json(difference->stack->cache));
        json_array_append_new(list, holder);
    }
    return list;
}

static json_t *comparison_json(const struct vp_comparison *comparison)
{
    json_t *document = json_object(), *metrics = json_object(), *categories = json_object();
    for (int at = 0; at < VP_METRICS; at++)
        vp_json_put(metrics, comparison->metrics[at].name,
                    difference_json(&comparison->metrics[at]));
    for (size_t at = 0; at < comparison->categories.count; at++)
        vp_json_put(categories, comparison->categories.of[at].name,
                    difference_json(&comparison->categories.of[at]));
    vp_json_put(document, "format", json_integer(1));
    vp_json_put(document, "metrics", metrics);
    vp_json_put(document, "holders", holders_json(&comparison->holders, false));
    vp_json_put(document, "tensor_categories", categories);
    vp_json_put(document, "tensor_holders", holders_json(&comparison->tensors, true));
    vp_json_put(document, "deaths", difference_json(&comparison->deaths));
    vp_json_put(document, "errors", difference_json(&comparison->errors));
    return document;
}

/* A run that fails early has low figures, which must not pass for an improvement. */
static void find_failure(const struct vp_comparison *comparison, const struct threshold *threshold,
                         struct vp_text *failure)
{
    const struct vp_difference *gated = &comparison->metrics[threshold->metric];
    bool died = comparison->deaths.after > comparison->deaths.before;
    if (comparison->errors.after > comparison->errors.before)
        vp_text_add(failure, "the second run %shad an out-of-memory error that the first did not",
                    died ? "died, and " : "");
    else if (died)
        vp_text_add(failure, "a process of the second run died: it was killed, or exited with a "
                             "status other than 0");
    else if (exceeds(gated, threshold))
        vp_text_add(failure, "%s grew by more than %.100s", gated->name, threshold->text);
    else if (!is_known(gated))
        vp_text_add(failure, "%s is unknown for a run, so the threshold cannot be checked",
                    gated->name);
}

static int compare(const struct vp_model *before, const struct vp_model *after,
                   const struct threshold *threshold, bool json)
{
    struct vp_comparison comparison = vp_compare(before, after);
    const struct vp_difference *gated = &comparison.metrics[threshold->metric];
    char buffer[256];
    struct vp_text failure = vp_text_over(buffer, sizeof buffer);
    if (threshold->text)
        find_failure(&comparison, threshold, &failure);
    if (json) {
        json_t *document = comparison_json(&comparison), *problems = vp_problems_json(before);
        json_t *later_problems = vp_problems_json(after);
        json_array_extend(problems, later_problems);
        json_decref(later_problems);
        vp_json_put(document, "exceeded", json_boolean(exceeds(gated, threshold)));
        vp_json_put(document, "failure", vp_string_json(buffer));
        vp_json_put(document, "problems", problems);
        vp_json_print(document, stdout);
    } else {
        print_text(&comparison, gated);
    }
    if (failure.length)
        vp_tell("%s", buffer);
    vp_comparison_free(&comparison);
    return failure.length ? VP_EXIT_FAILURE : VP_EXIT_OK;
}

static int diff(const struct vp_command *command, int argc, char **argv)
{
    struct request request = {.input.run = "latest"};
    struct vp_operands runs;
    int status = vp_flags_read(command, argc, argv, &request, &runs);
    if (status != VP_GO_ON)
        return status;
    if (runs.count != 2)
        return vp_usage_error(command, "name two runs to compare");

    struct vp_input before = request.input, after = request.input;
    bool found = vp_input_read(&before, runs.words, 1);
    found &= vp_input_read(&after, runs.words + 1, 1);
    status = found ? compare(&before.model, &after.model, &request.threshold, request.json)
                   : VP_EXIT_FAILURE;
    vp_input_close(&before);
    vp_input_close(&after);
    return status;
}

#define FIELD(name) offsetof(struct request, name)

static const struct vp_flag flags[] = {
    {"threshold", "AMOUNT",
     "exit with 1 if the metric grew by more than this (5%, 512M, or a count), or if B died or ran "
     "out of memory and A did not",
     take_threshold, .offset = FIELD(threshold)},
    {"metric", "NAME", "the figure that the threshold is for; default peak_live_bytes",
     vp_take_choice, .offset = FIELD(threshold.metric), .choice = vp_metric_name},
    {"json", NULL, "print JSON", vp_take_switch, .offset = FIELD(json)},
    {.include = vp_input_flags, .offset = FIELD(input)},
    {0},
};

const struct vp_command vp_diff_command = {
    .name = "diff",
    .summary = "compare two runs, with a threshold for CI",
    .usage = "[FLAG...] A B",
    .operands = VP_OPERANDS_FILES,
    .about = "Compares run B with run A: figures, and holders at the peak. Each is a log, a\n"
             "trace, or a folder, whose latest run is taken.",
    .flags = flags,
    .main = diff,
};
