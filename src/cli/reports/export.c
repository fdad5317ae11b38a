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

#define NOT_GIVEN (-1)

enum format {
    PERFETTO,
    PROMETHEUS,
    CSV,
    SNAPSHOT,
    XLA
};

enum table {
    SAMPLES,
    EVENTS,
    HOLDERS,
    TENSOR_HOLDERS
};

struct order {
    int format; /* enum format */
    int table;  /* enum table */
    const char *path;
    bool follows;
    int64_t interval;
    struct vp_input input;
};

static const char *format_name(int index)
{
    static const char *const names[] = {[PERFETTO] = "perfetto", [PROMETHEUS] = "prometheus",
                                        [CSV] = "csv",           [SNAPSHOT] = "snapshot",
                                        [XLA] = "xla",           NULL};
    return names[index];
}

static const char *table_name(int index)
{
    static const char *const names[] = {[SAMPLES] = "samples",
                                        [EVENTS] = "events",
                                        [HOLDERS] = "holders",
                                        [TENSOR_HOLDERS] = "tensor_holders",
                                        NULL};
    return names[index];
}

static int check(const struct vp_command *command, const struct order *order, int paths)
{
    const char *binary_name = order->format == XLA        ? "NAME.hlo_proto.pb"
                              : order->format == SNAPSHOT ? "NAME.pickle"
                                                          : NULL;
    bool has_file = order->path && !vp_is_word(order->path, "-");
    if (order->format == NOT_GIVEN)
        return vp_usage_error(command,
                              "--format must be perfetto, prometheus, csv, snapshot or xla");
    if (binary_name && paths > 1)
        return vp_usage_error(command, "--format %s takes at most one PATH",
                              format_name(order->format));
    if (binary_name && !has_file && isatty(STDOUT_FILENO))
        return vp_usage_error(command, "--format %s is binary: give -o %s",
                              format_name(order->format), binary_name);
    if (order->table != NOT_GIVEN && order->format != CSV)
        return vp_usage_error(command, "--table is for --format csv");
    if (order->follows && (order->format != PROMETHEUS || !has_file || paths > 1))
        return vp_usage_error(command,
                              "--follow needs --format prometheus, -o FILE and at most one PATH");
    return VP_GO_ON;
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
    if (order->format == PERFETTO)
        perfetto = vp_perfetto_begin(out, &input->listener);
    else if (order->table == EVENTS)
        vp_csv_begin_events(out, &input->listener);
    else if (order->format == CSV && (order->table == NOT_GIVEN || order->table == SAMPLES))
        vp_csv_begin_samples(out, &input->listener);
    bool all_found = vp_input_read(input, paths, count);
    if (perfetto)
        vp_perfetto_end(perfetto);
    else if (order->table == HOLDERS)
        vp_csv_holders(&input->model, out);
    else if (order->table == TENSOR_HOLDERS)
        vp_csv_tensor_holders(&input->model, out);
    else if (order->format == PROMETHEUS)
        print_metrics(&input->model, out);
    return all_found;
}

static int export_run(const struct vp_command *command, int argc, char **argv)
{
    struct order order = {.format = NOT_GIVEN, .table = NOT_GIVEN, .interval = 5 * VP_SECOND};
    struct vp_output output;
    struct vp_operands paths;
    int status = vp_flags_read(command, argc, argv, &order, &paths);
    if (status == VP_GO_ON)
        status = check(command, &order, paths.count);
    if (status != VP_GO_ON)
        return status;
    if (vp_input_is_at_risk(paths.words, paths.count, order.path))
        return VP_EXIT_FAILURE;
    if (order.follows)
        return follow(&order, paths.count ? paths.words[0] : vp_input_default_folder());
    if (order.format == XLA)
        return vp_export_xla(&order.input, paths.words[0], order.path);
    if (order.format == SNAPSHOT)
        return vp_export_snapshot(&order.input, paths.words[0], order.path);
    if (!vp_output_open(&output, order.path))
        return VP_EXIT_FAILURE;
    bool succeeded = write_all(&order, paths.words, paths.count, output.stream);
    succeeded &= vp_output_close(&output, order.input.model.processes);
    vp_input_close(&order.input);
    return succeeded ? VP_EXIT_OK : VP_EXIT_FAILURE;
}

#define FIELD(name) offsetof(struct order, name)

static const struct vp_flag flags[] = {
    {"format", "FORMAT",
     "perfetto, a timeline for ui.perfetto.dev; prometheus, the latest figures; csv; snapshot, a "
     "pickle for PyTorch's memory viewer; or xla, packed buffers for xprof's memory viewer, as "
     "NAME.hlo_proto.pb",
     vp_take_choice, .offset = FIELD(format), .choice = format_name},
    {"output", "FILE", "write there, and not to standard output", vp_take_text,
     .offset = FIELD(path), .letter = 'o'},
    {"table", "TABLE", "for csv: one of " VP_CHOICES "; the first is the default", vp_take_choice,
     .offset = FIELD(table), .choice = table_name},
    {"follow", NULL,
     "for prometheus: keep FILE up to date with the running processes, for node_exporter's "
     "textfile collector",
     vp_take_switch, .offset = FIELD(follows)},
    {"interval", "TIME", "how often to do that; default 5s", vp_take_interval,
     .offset = FIELD(interval)},
    {.include = vp_input_flags, .offset = FIELD(input)},
    {0},
};

const struct vp_command vp_export_command = {
    .name = "export",
    .summary = "write a run for PyTorch's viewer, Perfetto, Prometheus and others",
    .usage = "[FLAG...] [PATH...] --format FORMAT [-o FILE]",
    .operands = VP_OPERANDS_FILES,
    .about = "Writes a run in another tool's format. PATH is as for 'vrampool report'.",
    .flags = flags,
    .main = export_run,
};
