#include "report/report.h"
#include "analyze/sources.h"
#include "cli/command.h"
#include "cli/launch.h"
#include "report/page.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum {
    FLAG_JSON = 0x100,
    FLAG_RUN
};

static void help(void)
{
    puts("Usage: vrampool report [FLAG...] [PATH...]\n\n"
         "Shows each process's memory, pool and transfers on each device. PATH is a log, a\n"
         "folder of logs, or - for standard input. Without one, it shows the latest run in\n"
         "VRAMPOOL_DIR, or else in vrampool-logs. The process may be running, or killed.\n\n"
         "Flags:");
    vp_help_entry("--json", "print JSON");
    vp_help_entry("--run ID|latest", "take only this run from a folder");
    vp_help_entry("-h, --help", "show this page");
    puts("\nA damaged log gives what can be read, and a warning. The exit status is 1 when a\n"
         "PATH gives nothing.");
}

static void explain_no_logs(const char *folder)
{
    vp_say("no logs in %s. A process writes one when it first uses a GPU.", folder);
    struct vp_page page = vp_page_open(stderr);
    vp_page_entry(&page, "Not started?", "Start the program with 'vrampool run -- PROGRAM'.");
    vp_page_entry(&page, "Elsewhere?", "If it ran in another folder or with --dir, give the PATH.");
    vp_page_entry(&page, "No CUDA?",
                  "It never used CUDA, or found no GPU; 'vrampool probe' checks for one.");
    vp_page_entry(&page, "Bypassed?",
                  "The preload misses a program that is statically linked or set-user-ID, or that "
                  "loads CUDA with RTLD_DEEPBIND. VRAMPOOL_DISABLE=1 turns it off.");
}

static bool read_path(const char *path, const char *run, struct vp_model *model)
{
    enum vp_found found = vp_sources_read(path, run, model);
    if (found == VP_FOUND_NO_FILES)
        explain_no_logs(path);
    return found == VP_FOUND_LOGS;
}

static void ignore(void *self, const char *complaint)
{
    (void)self, (void)complaint;
}

static bool read_default(const char *run, struct vp_model *model)
{
    struct vp_settings settings;
    vp_settings_read(environ, ignore, NULL, &settings);
    if (access(settings.dir, F_OK) == 0 || errno != ENOENT)
        return read_path(settings.dir, run ? run : VP_LATEST_RUN, model);
    explain_no_logs(settings.dir);
    return false;
}

static void say_problems(const struct vp_model *model)
{
    for (const struct vp_problem *problem = model->problems; problem; problem = problem->next) {
        if (problem->line == VP_UNKNOWN)
            vp_say("%s: %s", problem->path, problem->message);
        else
            vp_say("%s: line %" PRId64 ": %s", problem->path, problem->line, problem->message);
    }
}

static int report(int argc, char **argv)
{
    static const struct option flags[] = {{"json", no_argument, NULL, FLAG_JSON},
                                          {"run", required_argument, NULL, FLAG_RUN},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    bool json = false;
    const char *run = NULL;
    for (int flag; (flag = vp_next_flag(&vp_report_command, argc, argv, flags, false)) != -1;) {
        if (flag == FLAG_JSON)
            json = true;
        else if (flag == FLAG_RUN)
            run = optarg;
        else
            return vp_help_or_refuse(&vp_report_command, flag);
    }

    struct vp_model model = {0};
    bool all_found = optind < argc || read_default(run, &model);
    for (int i = optind; i < argc; i++)
        all_found &= read_path(argv[i], run, &model);
    vp_model_sort(&model);
    if (json)
        vp_report_json(&model, stdout);
    else
        vp_report_text(&model, stdout);
    say_problems(&model); /* last, where a long report does not push them off the screen */
    vp_model_free(&model);
    return all_found ? VP_EXIT_OK : VP_EXIT_FAILURE;
}

const struct vp_command vp_report_command = {"report", "show what a run did with GPU memory", help,
                                             report};
