#include "report/commands/plan.h"

#include "base/clock.h"
#include "base/quantity.h"
#include "cli/common/command.h"
#include "cli/common/output.h"
#include "cli/common/workload_input.h"
#include "report/export/xla.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_SECONDS 5

struct order {
    struct vp_plan_options options; /* seconds are NaN until they are given */
    int device;
    bool json;
    const char *xla_path;
    struct vp_input input;
};

static bool take_seconds(const struct vp_given_flag *given, void *field)
{
    int64_t ns;
    if (!vp_take_time(given, &ns))
        return false;
    *(double *)field = (double)ns / (double)VP_SECOND;
    return true;
}

static bool take_rounds(const struct vp_given_flag *given, void *field)
{
    return vp_take_uint64(given, field) &&
           (*(uint64_t *)field != VP_ANY_ROUNDS || vp_flag_refuse(given, "a whole number from 0"));
}

static bool take_alignment(const struct vp_given_flag *given, void *field)
{
    uint64_t *bytes = field;
    return (vp_parse_size(given->value, bytes) && __builtin_popcountll(*bytes) == 1 &&
            *bytes <= VP_GIB) ||
           vp_flag_refuse(given, "a power of two up to 1G, such as 256 or 2M");
}

static bool prints_xla(const struct order *order)
{
    return order->xla_path && strcmp(order->xla_path, "-") == 0;
}

static bool write_xla(const struct vp_workload *workload, const struct vp_plan *plan,
                      const char *path)
{
    struct vp_output output;
    if (!vp_output_open(&output, path))
        return false;
    vp_xla_write(&(struct vp_xla_arena){workload, plan->offsets, plan->packed_bytes}, 1,
                 "vrampool_plan", output.stream);
    return vp_output_close(&output, true);
}

static bool show_plan(const struct order *order, const struct vp_workload *workload)
{
    struct vp_plan plan = vp_plan_make_with(workload, &order->options);
    bool written = !order->xla_path || write_xla(workload, &plan, order->xla_path);
    if (order->json)
        vp_plan_print_json(&order->input.model, workload, &plan, stdout);
    else if (!prints_xla(order))
        vp_plan_print_text(workload, &plan, stdout);
    vp_plan_free(&plan);
    return written;
}

static int plan_file(const struct vp_command *command, int argc, char **argv)
{
    struct order order = {{.seconds = NAN, .rounds = VP_ANY_ROUNDS, .alignment = 1},
                          .device = VP_FULLEST_DEVICE};
    struct vp_operands files;
    int status = vp_flags_read(command, argc, argv, &order, &files);
    if (status != VP_GO_ON)
        return status;
    if (files.count != 1)
        return vp_usage_error(command, "name one file to plan");
    if (order.json && prints_xla(&order))
        return vp_usage_error(command, "--json and --xla - cannot share standard output");
    if (vp_input_is_at_risk(files.words, 1, order.xla_path))
        return VP_EXIT_FAILURE;
    if (isnan(order.options.seconds))
        order.options.seconds = order.options.rounds == VP_ANY_ROUNDS ? DEFAULT_SECONDS : INFINITY;

    struct vp_workload *all = vp_input_read_workloads(&order.input, files.words[0]);
    const struct vp_workload *chosen =
        all ? vp_input_choose_workload(&order.input, all, order.device) : NULL;
    bool succeeded = chosen && show_plan(&order, chosen);
    vp_workloads_free(all);
    vp_input_close(&order.input);
    return succeeded ? VP_EXIT_OK : VP_EXIT_FAILURE;
}

#define FIELD(name) offsetof(struct order, name)

static const struct vp_flag flags[] = {
    {"seconds", "N", "search for at most so long; default 5, and 0 gives the first plan alone",
     take_seconds, .offset = FIELD(options.seconds)},
    {"rounds", "N",
     "try at most so many more packings; without --seconds, the plan is then the same each time",
     take_rounds, .offset = FIELD(options.rounds)},
    {"seed", "N", "for the search; default 0", vp_take_uint64, .offset = FIELD(options.seed)},
    {"align", "SIZE", "make each offset a multiple of this power of two", take_alignment,
     .offset = FIELD(options.alignment)},
    {"device", "N", "the device to plan for; default the fullest", vp_take_int,
     .offset = FIELD(device)},
    {"json", NULL, "print JSON, with each buffer's offset", vp_take_switch, .offset = FIELD(json)},
    {"xla", "FILE", "also write the plan as an HloProto, for XLA's tools", vp_take_text,
     .offset = FIELD(xla_path)},
    {.include = vp_input_flags, .offset = FIELD(input)},
    {0},
};

const struct vp_command vp_plan_command = {
    .name = "plan",
    .summary = "find how tightly a run's buffers could be packed",
    .usage = "[FLAG...] FILE",
    .operands = VP_OPERANDS_FILES,
    .about = "Packs a run's buffers into one arena, knowing every lifetime in advance. Shows\n"
             "the lower bound, the best packing found, and the buffers that make the peak.\n"
             "FILE is a trace, a CSV of events or lifetimes, a PyTorch memory snapshot or an\n"
             "XLA buffer assignment.",
    .flags = flags,
    .main = plan_file,
};
