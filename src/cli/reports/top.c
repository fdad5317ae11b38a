#include "analyze/files/follow.h"
#include "analyze/model/comparison.h"
#include "analyze/model/labels.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/common/input.h"
#include "cli/common/pace.h"
#include "report/text/page.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define TAKE_SCREEN "\033[?1049h\033[?25l"
#define CLEAR_SCREEN "\033[H\033[2J"
#define GIVE_SCREEN "\033[?25h\033[?1049l"
#define OTHER_LINES 6
#define ROW "%-12.12s %7s %4s %3s %10s %10s %10s %6s %4s %4s"

struct request {
    bool once;
    int64_t interval;
    const char *run;
};

/* What only some devices have goes on a line of its own, so that the table fits the screen. */
static void describe(const struct vp_model_device *device, struct vp_text *text)
{
    const struct vp_figures *run = &device->figures;
    if (run->offloaded_bytes > 0)
        vp_text_add(text, "; asleep, with %s on the host",
                    vp_label_bytes(run->offloaded_bytes).text);
    if (run->tensor_bytes != VP_UNKNOWN)
        vp_text_add(text, "; tensors %s, peak %s", vp_label_bytes(run->tensor_bytes).text,
                    vp_label_bytes(run->peak_tensor_bytes).text);
    if (device->limit_bytes > 0)
        vp_text_add(text, "; limit %s", vp_label_bytes(device->limit_bytes).text);
}

static void print_row(const struct vp_page *page, const struct vp_process *process,
                      const struct vp_model_device *device)
{
    const struct vp_figures *run = &device->figures;
    char pid[24], rate[16] = "-";
    snprintf(pid, sizeof pid, "%" PRId64, process->pid);
    if (device->latest.avg_memory_bandwidth_gb_s >= 0)
        snprintf(rate, sizeof rate, "%.0f", device->latest.avg_memory_bandwidth_gb_s);
    vp_page_text(page, 0, ROW, process->program ? process->program : "-", pid,
                 vp_label_count(process->rank).text, vp_label_count(device->ordinal).text,
                 vp_label_bytes(run->live_bytes).text, vp_label_bytes(run->owned_bytes).text,
                 vp_label_bytes(run->peak_owned_bytes).text,
                 vp_label_percent(device->latest.utilization_percent).text, rate,
                 vp_label_count(vp_device_error_count(device)).text);
}

/* False if something could not be read and nothing was found. */
static bool draw(const struct vp_follower *follower, int most_lines, bool is_on_screen)
{
    struct vp_page page = vp_page_open(stdout);
    bool simulated = false;
    int lines = 0, hidden = 0;
    struct vp_unreadable_reason reason = vp_input_why_unreadable(follower->path);
    if (*reason.text && is_on_screen)
        vp_page_text(&page, 0, "%s", reason.text);
    else if (*reason.text)
        vp_tell("%s", reason.text);
    if (*reason.text && !follower->count)
        return false;
    vp_page_text(&page, 0, "%zu running process%s in %s", follower->count,
                 follower->count == 1 ? "" : "es", follower->path);
    if (follower->count)
        vp_page_text(&page, 0, ROW, "program", "pid", "rank", "GPU", "live", "owned", "peak owned",
                     "busy", "GB/s", "OOMs");
    for (size_t at = 0; at < follower->count; at++) {
        const struct vp_process *process = follower->running[at];
        simulated |= vp_process_is_simulated(process);
        for (const struct vp_model_device *device = process->devices; device;
             device = device->next) {
            char buffer[256];
            struct vp_text more = vp_text_over(buffer, sizeof buffer);
            describe(device, &more);
            lines += more.length ? 2 : 1;
            if (lines > most_lines) {
                hidden++;
                continue;
            }
            print_row(&page, process, device);
            if (more.length)
                vp_page_text(&page, 2, "%s", buffer + strlen("; "));
        }
    }
    if (hidden)
        vp_page_text(&page, 0, "(%d more rows; --once prints all)", hidden);
    if (simulated)
        vp_page_text(&page, 0, "Simulated: times and rates say nothing about a real GPU.");
    return true;
}

static void watch(struct vp_follower *follower, int64_t interval)
{
    struct termios usual, by_key;
    int keys = tcgetattr(STDIN_FILENO, &usual) == 0 ? STDIN_FILENO : -1;
    vp_pace_begin();
    if (keys >= 0) {
        by_key = usual;
        by_key.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        tcsetattr(keys, TCSANOW, &by_key);
    }
    fputs(TAKE_SCREEN, stdout);
    do {
        struct winsize window = {0};
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
        vp_follower_look(follower);
        fputs(CLEAR_SCREEN, stdout);
        draw(follower, window.ws_row > OTHER_LINES ? window.ws_row - OTHER_LINES : INT_MAX, true);
        fflush(stdout);
    } while (vp_pace_wait(interval, keys));
    fputs(GIVE_SCREEN, stdout);
    if (keys >= 0)
        tcsetattr(keys, TCSANOW, &usual);
}

static int top(const struct vp_command *command, int argc, char **argv)
{
    struct request request = {.once = !isatty(STDOUT_FILENO), .interval = VP_SECOND};
    struct vp_operands paths;
    int status = vp_flags_read(command, argc, argv, &request, &paths);
    if (status != VP_GO_ON)
        return status;
    if (paths.count > 1)
        return vp_usage_error(command, "give at most one PATH");
    struct vp_follower follower = {.path = paths.count ? paths.words[0] : vp_input_default_folder(),
                                   .run = request.run};
    if (paths.count && access(follower.path, R_OK) != 0) {
        vp_tell("cannot read %s: %s", follower.path, strerror(errno));
        return VP_EXIT_FAILURE;
    }

    bool succeeded = true;
    if (request.once) {
        vp_follower_look(&follower);
        succeeded = draw(&follower, INT_MAX, false);
    } else {
        watch(&follower, request.interval);
    }
    vp_follower_free(&follower);
    return succeeded ? VP_EXIT_OK : VP_EXIT_FAILURE;
}

#define FIELD(name) offsetof(struct request, name)

static const struct vp_flag flags[] = {
    {"once", NULL, "print once, as it does when the output is not a terminal", vp_take_switch,
     .offset = FIELD(once)},
    {"interval", "TIME", "how often to look; default 1s", vp_take_interval,
     .offset = FIELD(interval)},
    {"run", "ID|latest", "show only this run", vp_take_text, .offset = FIELD(run)},
    {0},
};

const struct vp_command vp_top_command = {
    .name = "top",
    .summary = "watch running processes",
    .usage = "[FLAG...] [PATH]",
    .operands = VP_OPERANDS_FILES,
    .about = "Shows the running processes' latest samples, until you press q. PATH is a log, a\n"
             "trace or a folder; without one, it is VRAMPOOL_DIR, or else vrampool-logs.",
    .flags = flags,
    .main = top,
};
