/* The library runs this at exit, and passes its lines on to standard error. */
#include "cli/common/command.h"
#include "cli/common/input.h"

#include <signal.h>
#include <sys/prctl.h>

static void print_line(const struct vp_model_device *device, const char *sentence)
{
    if (!sentence)
        return;
    printf("device %d: ", device->ordinal);
    for (; *sentence; sentence++)
        putchar(*sentence == '\n' ? ' ' : *sentence);
    putchar('\n');
}

static void print_last_error(const struct vp_model_device *device)
{
    for (int at = device->listed_ooms - 1; at >= 0; at--) {
        const struct vp_oom *oom = &device->ooms[at];
        if (oom->outcome == VP_OUTCOME_ERROR) {
            print_line(device, oom->what);
            print_line(device, oom->memory);
            print_line(device, oom->why);
            print_line(device, oom->advice);
            return;
        }
    }
}

static int explain(const struct vp_command *command, int argc, char **argv)
{
    struct vp_operands logs;
    int status = vp_flags_read(command, argc, argv, NULL, &logs);
    if (status != VP_GO_ON)
        return status;
    if (logs.count != 1)
        return vp_usage_error(command, "name one log");
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* the library's deadline ends our parent */

    struct vp_input input = {0};
    bool succeeded = vp_input_read(&input, logs.words, 1);
    for (const struct vp_process *process = input.model.processes; process;
         process = process->next) {
        for (const struct vp_model_device *device = process->devices; device; device = device->next)
            print_last_error(device);
    }
    vp_input_close(&input);
    return succeeded ? VP_EXIT_OK : VP_EXIT_FAILURE;
}

const struct vp_command vp_explain_command = {
    .name = "explain",
    .usage = "-- LOG",
    .operands = VP_OPERANDS_FILES,
    .about = "Prints the diagnosis of each device's last out-of-memory error, for the library's\n"
             "summary. Use 'vrampool report' instead.",
    .main = explain,
};
