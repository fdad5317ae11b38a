#include "report/report.h"

#include "cli/common/command.h"
#include "cli/common/input.h"
#include "cli/common/output.h"
#include "report/commands/growth.h"
#include "report/text/page.h"

#include <sys/stat.h>

enum {
    FLAG_JSON = VP_FIRST_OWN_FLAG,
    FLAG_HTML,
    FLAG_FULL,
    FLAG_SINCE
};

static void help(void)
{
    puts("Usage: vrampool report [FLAG...] [PATH...]\n\n"
         "Shows who held each device's memory, what is worth a look, and each process's\n"
         "pool and transfers. PATH is a log, a trace, a folder of them, or - for standard\n"
         "input. Without one, it shows the latest run in VRAMPOOL_DIR, or else in\n"
         "vrampool-logs, and every process there that is still running.\n\n"
         "PATH may also be a PyTorch memory snapshot, an XLA HloProto, or a CSV file with\n"
         "the header op,id,bytes or id,lower,upper,size.\n\n"
         "Flags:");
    vp_help_entry("--json", "print JSON");
    vp_help_entry("--html FILE", "write a page that works offline");
    vp_help_entry("--full", "list every holder and frame in the text");
    vp_help_entry("--since TIME|MARK",
                  "show what has grown since the last mark of that name; in the last 10m; since "
                  "+90s after the start; or since 2026-01-31T12:00:00Z");
    vp_input_help();
    puts("\nA damaged file gives what can be read, and a warning. The exit status is 1 when\n"
         "a PATH gives nothing, or when none is given and the last run went unseen.");
}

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

static int report(int argc, char **argv)
{
    static const struct option flags[] = {{"json", no_argument, NULL, FLAG_JSON},
                                          {"html", required_argument, NULL, FLAG_HTML},
                                          {"full", no_argument, NULL, FLAG_FULL},
                                          {"since", required_argument, NULL, FLAG_SINCE},
                                          VP_INPUT_FLAGS,
                                          {0}};
    struct vp_input input = {.wants_running = true};
    bool json = false, in_full = false;
    const char *page = NULL, *since = NULL;
    for (int flag; (flag = vp_next_flag(&vp_report_command, argc, argv, flags, false)) != -1;) {
        if (flag == FLAG_JSON)
            json = true;
        else if (flag == FLAG_HTML)
            page = optarg;
        else if (flag == FLAG_FULL)
            in_full = true;
        else if (flag == FLAG_SINCE)
            since = optarg;
        else if (!vp_input_take_flag(&input, flag))
            return vp_help_or_refuse(&vp_report_command, flag);
    }
    char **paths = argv + optind;
    int count = argc - optind;
    if (since && page)
        return vp_usage_error(&vp_report_command,
                              "--since is for the text and for --json, not for --html");
    if (since && !can_read_twice(paths, count))
        return vp_usage_error(&vp_report_command,
                              "--since reads its input twice, so it needs a file or a folder");
    struct vp_growth *growth = since ? find_moments(since, &input, paths, count) : NULL;
    if ((since && !growth) || vp_input_is_at_risk(paths, count, page))
        return VP_EXIT_FAILURE;

    bool succeeded = vp_input_read(&input, paths, count);
    if (input.unseen && !input.last_run_is_alive && !count)
        succeeded = false;
    if (page)
        succeeded &= write_page(&input.model, page);
    if (json && growth)
        vp_report_growth_json(&input.model, growth, stdout);
    else if (json)
        vp_report_json(&input.model, stdout);
    else if (!page)
        print_text(&input, growth, in_full);
    if (growth)
        vp_growth_free(growth);
    vp_input_close(&input);
    return succeeded ? VP_EXIT_OK : VP_EXIT_FAILURE;
}

const struct vp_command vp_report_command = {"report", "show what a run did with GPU memory", help,
                                             report};
