#include "report/report.h"

#include "cli/common/command.h"
#include "cli/common/input.h"
#include "cli/common/output.h"
#include "report/commands/growth.h"
#include "report/text/page.h"

#include <sys/stat.h>

struct request {
    bool json, in_full;
    const char *page, *since;
    struct vp_input input;
};

static bool write_page(const struct vp_model *model, const char *path)
{
    struct vp_output output;
    if (!model->processes || !vp_output_open(&output, path))
        return false;
    vp_report_html(model, output.stream);
    return vp_output_close(&output, true);
}

static bool can_read_twice(char **paths, int count)
{
    struct stat status;
    for (int at = 0; at < count; at++) {
        if (strcmp(paths[at], "-") == 0 ||
            (stat(paths[at], &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
            return false;
    }
    return true;
}

static void explain_no_moment(const struct vp_model *model, const char *since)
{
    const struct vp_process *marked = model->processes;
    while (marked && !marked->marks)
        marked = marked->next;
    if (model->processes->file && !marked)
        vp_tell("--since needs vrampool's own logs, and %s is another tool's file",
                model->processes->file);
    else
        vp_tell(
            "--since \"%s\" is neither a time, such as 10m or +90s, nor a mark of this run. %s%s",
            since, marked ? "Its last mark is " : "It has no marks",
            marked ? marked->marks->prev->name : "");
}

/* Reads the files once, and readies `input` to read them again. NULL, after a message, on failure.
 */
static struct vp_growth *find_moments(const char *since, struct vp_input *input, char **paths,
                                      int count)
{
    struct vp_input first = *input;
    first.skips_symbols = true;
    struct vp_growth *growth = vp_growth_begin(since, &first.listener);
    vp_input_read(&first, paths, count);
    if (vp_growth_find_moments(growth, &first.model, &input->listener)) {
        vp_model_free(&first.model);
        return growth;
    }
    if (first.model.processes)
        explain_no_moment(&first.model, since);
    vp_input_close(&first);
    vp_growth_free(growth);
    return NULL;
}

static void print_text(const struct vp_input *input, struct vp_growth *growth, bool in_full)
{
    if (input->unseen) {
        struct vp_page page = vp_page_open(stdout);
        vp_page_text(&page, 0, "Note: %s.", input->unseen);
        putchar('\n');
    }
    if (growth)
        vp_report_growth_text(&input->model, growth, in_full, stdout);
    else
        vp_report_text(&input->model, in_full, stdout);
}

static int report(const struct vp_command *command, int argc, char **argv)
{
    struct request request = {.input.wants_running = true};
    struct vp_operands operands;
    int status = vp_flags_read(command, argc, argv, &request, &operands);
    if (status != VP_GO_ON)
        return status;
    struct vp_input *input = &request.input;
    const char *page = request.page, *since = request.since;
    char **paths = operands.words;
    int count = operands.count;
    if (since && page)
        return vp_usage_error(command, "--since is for the text and for --json, not for --html");
    if (since && !can_read_twice(paths, count))
        return vp_usage_error(command,
                              "--since reads its input twice, so it needs a file or a folder");
    struct vp_growth *growth = since ? find_moments(since, input, paths, count) : NULL;
    if ((since && !growth) || vp_input_is_at_risk(paths, count, page))
        return VP_EXIT_FAILURE;

    bool succeeded = vp_input_read(input, paths, count);
    if (input->unseen && !input->last_run_is_alive && !count)
        succeeded = false;
    if (page)
        succeeded &= write_page(&input->model, page);
    if (request.json && growth)
        vp_report_growth_json(&input->model, growth, stdout);
    else if (request.json)
        vp_report_json(&input->model, stdout);
    else if (!page)
        print_text(input, growth, request.in_full);
    if (growth)
        vp_growth_free(growth);
    vp_input_close(input);
    return succeeded ? VP_EXIT_OK : VP_EXIT_FAILURE;
}

#define FIELD(name) offsetof(struct request, name)

static const struct vp_flag flags[] = {
    {"json", NULL, "print JSON", vp_take_switch, .offset = FIELD(json)},
    {"html", "FILE", "write a page that works offline", vp_take_text, .offset = FIELD(page)},
    {"full", NULL, "list every holder and frame in the text", vp_take_switch,
     .offset = FIELD(in_full)},
    {"since", "TIME|MARK",
     "show what has grown since the last mark of that name; in the last 10m; since +90s after the "
     "start; or since 2026-01-31T12:00:00Z",
     vp_take_text, .offset = FIELD(since)},
    {.include = vp_input_flags, .offset = FIELD(input)},
    {0},
};

const struct vp_command vp_report_command = {
    .name = "report",
    .summary = "show what a run did with GPU memory",
    .usage = "[FLAG...] [PATH...]",
    .operands = VP_OPERANDS_FILES,
    .about = "Shows who held each device's memory, what is worth a look, and each process's\n"
             "pool and transfers. PATH is a log, a trace, a folder of them, or - for standard\n"
             "input. Without one, it shows the latest run in VRAMPOOL_DIR, or else in\n"
             "vrampool-logs, and every process there that is still running.\n\n"
             "PATH may also be a PyTorch memory snapshot, an XLA HloProto, or a CSV file with\n"
             "the header op,id,bytes or id,lower,upper,size.",
    .notes = "A damaged file gives what can be read, and a warning. The exit status is 1 when\n"
             "a PATH gives nothing, or when none is given and the last run went unseen.",
    .flags = flags,
    .main = report,
};
