#include "report/report.h"

#include "cli/command.h"
#include "cli/input.h"
#include "cli/output.h"
#include "report/page.h"

enum {
    FLAG_JSON = VP_FIRST_OWN_FLAG,
    FLAG_HTML,
    FLAG_FULL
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

static int report(int argc, char **argv)
{
    static const struct option flags[] = {{"json", no_argument, NULL, FLAG_JSON},
                                          {"html", required_argument, NULL, FLAG_HTML},
                                          {"full", no_argument, NULL, FLAG_FULL},
                                          VP_INPUT_FLAGS,
                                          {0}};
    struct vp_input input = {.wants_running = true};
    bool json = false, in_full = false;
    const char *page = NULL;
    for (int flag; (flag = vp_next_flag(&vp_report_command, argc, argv, flags, false)) != -1;) {
        if (flag == FLAG_JSON)
            json = true;
        else if (flag == FLAG_HTML)
            page = optarg;
        else if (flag == FLAG_FULL)
            in_full = true;
        else if (!vp_input_take_flag(&input, flag))
            return vp_help_or_refuse(&vp_report_command, flag);
    }
    if (vp_input_is_at_risk(argv + optind, argc - optind, page))
        return VP_EXIT_FAILURE;

    bool succeeded = vp_input_read(&input, argv + optind, argc - optind);
    if (input.unseen && !input.last_run_is_alive && optind == argc)
        succeeded = false;
    if (input.unseen && !json && !page) {
        struct vp_page text = vp_page_open(stdout);
        vp_page_text(&text, 0, "Note: %s.", input.unseen);
        putchar('\n');
    }
    if (page)
        succeeded &= write_page(&input.model, page);
    if (json)
        vp_report_json(&input.model, stdout);
    else if (!page)
        vp_report_text(&input.model, in_full, stdout);
    vp_input_close(&input);
    return succeeded ? VP_EXIT_OK : VP_EXIT_FAILURE;
}

const struct vp_command vp_report_command = {"report", "show what a run did with GPU memory", help,
                                             report};
