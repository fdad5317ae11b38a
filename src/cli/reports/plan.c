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

enum {
    FLAG_JSON = VP_FIRST_OWN_FLAG,
    FLAG_XLA,
    FLAG_DEVICE,
    FLAG_SECONDS,
    FLAG_ROUNDS,
    FLAG_SEED,
    FLAG_ALIGN
};

struct order {
    struct vp_plan_options options; /* seconds are NaN until they are given */
    int device;
    bool json;
    const char *xla_path;
    struct vp_input input;
};

static void help(void)
{
    puts("Usage: vrampool plan [FLAG...] FILE\n\n"
         "Packs a run's buffers into one arena, knowing every lifetime in advance. Shows\n"
         "the lower bound, the best packing found, and the buffers that make the peak.\n"
         "FILE is a trace, a CSV of events or lifetimes, a PyTorch memory snapshot or an\n"
         "XLA buffer assignment.\n\n"
         "Flags:");
    vp_help_entry("--seconds N", "search for at most so long; default 5, and 0 gives the first "
                                 "plan alone");
    vp_help_entry("--rounds N", "try at most so many more packings; without --seconds, the plan "
                                "is then the same each time");
    vp_help_entry("--seed N", "for the search; default 0");
    vp_help_entry("--align SIZE", "make each offset a multiple of this power of two");
    vp_help_entry("--device N", "the device to plan for; default the fullest");
    vp_help_entry("--json", "print JSON, with each buffer's offset");
    vp_help_entry("--xla FILE", "also write the plan as an HloProto, for XLA's tools");
    vp_input_help();
}

static bool refuse(const char *flag, const char *text, const char *expected)
{
    vp_usage_error(&vp_plan_command, "%s \"%s\": expected %s", flag, text, expected);
    return false;
}

static bool take_seconds(const char *text, double *seconds)
{
    int64_t ns;
    if (!vp_parse_time(text, &ns))
        return refuse("--seconds", text, "a time such as 10, 500ms or 2m");
    *seconds = (double)ns / (double)VP_SECOND;
    return true;
}

static bool take_alignment(const char *text, uint64_t *bytes)
{
    if (vp_parse_size(text, bytes) && __builtin_popcountll(*bytes) == 1 && *bytes <= VP_GIB)
        return true;
    return refuse("--align", text, "a power of two up to 1G, such as 256 or 2M");
}

static bool take_flag(struct order *order, int flag)
{
    switch (flag) {
    case FLAG_JSON:
        order->json = true;
        return true;
    case FLAG_XLA:
        order->xla_path = optarg;
        return true;
    case FLAG_DEVICE:
        return vp_take_device(&vp_plan_command, &order->device);
    case FLAG_SECONDS:
        return take_seconds(optarg, &order->options.seconds);
    case FLAG_ROUNDS:
        return vp_take_number(&vp_plan_command, "--rounds", VP_ANY_ROUNDS - 1,
                              &order->options.rounds);
    case FLAG_SEED:
        return vp_take_number(&vp_plan_command, "--seed", UINT64_MAX, &order->options.seed);
    case FLAG_ALIGN:
        return take_alignment(optarg, &order->options.alignment);
    default:
        return vp_input_take_flag(&order->input, flag);
    }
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

static int plan_file(int argc, char **argv)
{
    static const struct option flags[] = {{"json", no_argument, NULL, FLAG_JSON},
                                          {"xla", required_argument, NULL, FLAG_XLA},
                                          {"device", required_argument, NULL, FLAG_DEVICE},
                                          {"seconds", required_argument, NULL, FLAG_SECONDS},
                                          {"rounds", required_argument, NULL, FLAG_ROUNDS},
                                          {"seed", required_argument, NULL, FLAG_SEED},
                                          {"align", required_argument, NULL, FLAG_ALIGN},
                                          VP_INPUT_FLAGS,
                                          {0}};
    struct order order = {{.seconds = NAN, .rounds = VP_ANY_ROUNDS, .alignment = 1},
                          .device = VP_FULLEST_DEVICE};
    for (int flag; (flag = vp_next_flag(&vp_plan_command, argc, argv, flags, false)) != -1;) {
        if (!take_flag(&order, flag))
            return vp_help_or_refuse(&vp_plan_command, flag);
    }
    if (argc - optind != 1)
        return vp_usage_error(&vp_plan_command, "name one file to plan");
    if (order.json && prints_xla(&order))
        return vp_usage_error(&vp_plan_command, "--json and --xla - cannot share standard output");
    if (vp_input_is_at_risk(argv + optind, 1, order.xla_path))
        return VP_EXIT_FAILURE;
    if (isnan(order.options.seconds))
        order.options.seconds = order.options.rounds == VP_ANY_ROUNDS ? DEFAULT_SECONDS : INFINITY;

    struct vp_workload *all = vp_input_read_workloads(&order.input, argv[optind]);
    const struct vp_workload *chosen =
        all ? vp_input_choose_workload(&order.input, all, order.device) : NULL;
    bool succeeded = chosen && show_plan(&order, chosen);
    vp_workloads_free(all);
    vp_input_close(&order.input);
    return succeeded ? VP_EXIT_OK : VP_EXIT_FAILURE;
}

const struct vp_command vp_plan_command = {
    "plan", "find how tightly a run's buffers could be packed", help, plan_file};
