#include "analyze/files/follow.h"
#include "base/clock.h"
#include "base/quantity.h"
#include "cli/common/input.h"
#include "cli/common/output.h"
#include "cli/common/pace.h"
#include "cli/reports/export_snapshot.h"
#include "cli/reports/export_xla.h"
#include "report/export/exports.h"

#include <stdlib.h>
#include <unistd.h>

#define GO_ON (-1)

enum {
    FLAG_FORMAT = VP_FIRST_OWN_FLAG,
    FLAG_TABLE,
    FLAG_FOLLOW,
    FLAG_INTERVAL
};

struct order {
    const char *format, *table, *path;
    bool follows;
    int64_t interval;
    struct vp_input input;
};

static void help(void)
{
    puts("Usage: vrampool export [FLAG...] [PATH...] --format FORMAT [-o FILE]\n\n"
         "Writes a run in another tool's format. PATH is as for 'vrampool report'.\n\n"
         "Flags:");
    vp_help_entry("--format FORMAT",
                  "perfetto, a timeline for ui.perfetto.dev; prometheus, the latest figures; csv; "
                  "snapshot, a pickle for PyTorch's memory viewer; or xla, packed buffers for "
                  "xprof's memory viewer, as NAME.hlo_proto.pb");
    vp_help_entry("-o, --output FILE", "write there, and not to standard output");
    vp_help_entry("--table TABLE",
                  "for csv: samples (the default), events, holders or tensor_holders");
    vp_help_entry("--follow", "for prometheus: keep FILE up to date with the running processes, "
                              "for node_exporter's textfile collector");
    vp_help_entry("--interval TIME", "how often to do that; default 5s");
    vp_input_help();
}

static bool is(const char *text, const char *word)
{
    return text && vp_is_word(text, word);
}

static int check(const struct order *order, int paths)
{
    const char *format = order->format, *table = order->table;
    const char *binary_name = is(format, "xla")        ? "NAME.hlo_proto.pb"
                              : is(format, "snapshot") ? "NAME.pickle"
                                                       : NULL;
    if (!is(format, "perfetto") && !is(format, "prometheus") && !is(format, "csv") && !binary_name)
        return vp_usage_error(&vp_export_command,
                              "--format must be perfetto, prometheus, csv, snapshot or xla");
    if (binary_name && paths > 1)
        return vp_usage_error(&vp_export_command, "--format %s takes at most one PATH", format);
    if (binary_name && (!order->path || is(order->path, "-")) && isatty(STDOUT_FILENO))
        return vp_usage_error(&vp_export_command, "--format %s is binary: give -o %s", format,
                              binary_name);
    if (table && !(is(format, "csv") && (is(table, "samples") || is(table, "events") ||
                                         is(table, "holders") || is(table, "tensor_holders"))))
        return vp_usage_error(
            &vp_export_command,
            "--table is for csv, and is samples, events, holders or tensor_holders");
    if (order->follows &&
        (!is(format, "prometheus") || !order->path || is(order->path, "-") || paths > 1))
        return vp_usage_error(&vp_export_command,
                              "--follow needs --format prometheus, -o FILE and at most one PATH");
    return GO_ON;
}

static int read_flags(int argc, char **argv, struct order *order)
{
    static const struct option flags[] = {{"format", required_argument, NULL, FLAG_FORMAT},
                                          {"output", required_argument, NULL, 'o'},
                                          {"table", required_argument, NULL, FLAG_TABLE},
                                          {"follow", no_argument, NULL, FLAG_FOLLOW},
                                          {"interval", required_argument, NULL, FLAG_INTERVAL},
                                          VP_INPUT_FLAGS,
                                          {0}};
    for (int flag; (flag = vp_next_flag(&vp_export_command, argc, argv, flags, false)) != -1;) {
        if (flag == FLAG_FORMAT)
            order->format = optarg;
        else if (flag == 'o')
            order->path = optarg;
        else if (flag == FLAG_TABLE)
            order->table = optarg;
        else if (flag == FLAG_FOLLOW)
            order->follows = true;
        else if (flag == FLAG_INTERVAL
                     ? !vp_pace_parse(&vp_export_command, optarg, &order->interval)
                     : !vp_input_take_flag(&order->input, flag))
            return vp_help_or_refuse(&vp_export_command, flag);
    }
    return check(order, argc - optind);
}

/* The file goes when we do, or a collector would serve its last figures for ever. */
static int follow(const struct order *order, const char *path)
{
    struct vp_follower follower = {.path = path, .run = order->input.run};
    struct vp_output output = {0};
    bool is_first = true, written;
    vp_pace_begin();
    do {
        vp_follower_look(&follower);
        written = vp_output_open(&output, order->path);
        if (written) {
            vp_prometheus_print(follower.running, follower.count, output.stream);
            written = vp_output_close(&output, true);
        }
        is_first &= !written;
    } while (!is_first && vp_pace_wait(order->interval, -1));
    if (!is_first && *output.draft)
        unlink(output.path);
    vp_follower_free(&follower);
    return is_first ? VP_EXIT_FAILURE : VP_EXIT_OK;
}

static void print_metrics(const struct vp_model *model, FILE *out)
{
    size_t count = 0;
    for (const struct vp_process *process = model->processes; process; process = process->next)
        count++;
    const struct vp_process **all = vp_model_allocate((count + 1) * sizeof(struct vp_process *));
    count = 0;
    for (const struct vp_process *process = model->processes; process; process = process->next)
        all[count++] = process;
    vp_prometheus_print(all, count, out);
    free(all);
}

static bool write_all(struct order *order, char **paths, int count, FILE *out)
{
    struct vp_input *input = &order->input;
    struct vp_perfetto *perfetto = NULL;
    if (is(order->format, "perfetto"))
        perfetto = vp_perfetto_begin(out, &input->listener);
    else if (is(order->table, "events"))
        vp_csv_begin_events(out, &input->listener);
    else if (is(order->format, "csv") && (!order->table || is(order->table, "samples")))
        vp_csv_begin_samples(out, &input->listener);
    bool all_found = vp_input_read(input, paths, count);
    if (perfetto)
        vp_perfetto_end(perfetto);
    else if (is(order->table, "holders"))
        vp_csv_holders(&input->model, out);
    else if (is(order->table, "tensor_holders"))
        vp_csv_tensor_holders(&input->model, out);
    else if (is(order->format, "prometheus"))
        print_metrics(&input->model, out);
    return all_found;
}

static int export_run(int argc, char **argv)
{
    struct order order = {.interval = 5 * VP_SECOND};
    struct vp_output output;
    int status = read_flags(argc, argv, &order);
    if (status != GO_ON)
        return status;
    if (vp_input_is_at_risk(argv + optind, argc - optind, order.path))
        return VP_EXIT_FAILURE;
    if (order.follows)
        return follow(&order, optind < argc ? argv[optind] : vp_input_default_folder());
    if (is(order.format, "xla"))
        return vp_export_xla(&order.input, optind < argc ? argv[optind] : NULL, order.path);
    if (is(order.format, "snapshot"))
        return vp_export_snapshot(&order.input, optind < argc ? argv[optind] : NULL, order.path);
    if (!vp_output_open(&output, order.path))
        return VP_EXIT_FAILURE;
    bool succeeded = write_all(&order, argv + optind, argc - optind, output.stream);
    succeeded &= vp_output_close(&output, order.input.model.processes);
    vp_input_close(&order.input);
    return succeeded ? VP_EXIT_OK : VP_EXIT_FAILURE;
}

const struct vp_command vp_export_command = {
    "export", "write a run for PyTorch's viewer, Perfetto, Prometheus and others", help,
    export_run};
