#include "stats/start_record.h"

#include "base/quiet_io.h"
#include "base/secrets.h"
#include "stats/log_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#define LOG_FORMAT 1
#define NAME_BYTES 255
#define NAME_BYTES_IN_FILE 64
#define DIGITS "0123456789"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* A whole number that is valid JSON, from text that ends at a space or a NUL; else null. */
static void add_number(struct vp_text *line, const char *text)
{
    size_t length = text ? strspn(text, DIGITS) : 0;
    if (!length || length > 18 || (text[length] && text[length] != ' ')) {
        vp_text_add(line, "null");
        return;
    }
    for (; length > 1 && *text == '0'; length--)
        text++;
    vp_text_add(line, "%.*s", (int)length, text);
}

static const char *rank(void)
{
    static const char *const names[] = {"RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                                        "PMI_RANK"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (variable(names[i]))
            return variable(names[i]);
    }
    return NULL;
}

static void add_run_id(struct vp_text *line, const struct vp_settings *settings)
{
    char buffer[NAME_BYTES + 1];
    struct vp_text id = vp_text_over(buffer, sizeof buffer);
    const char *job = variable("SLURM_JOB_ID");
    const char *step = variable("SLURM_STEP_ID");
    const char *torchrun = variable("TORCHELASTIC_RUN_ID");
    if (settings->run_id[0])
        vp_text_add(&id, "%s", settings->run_id);
    else if (job)
        vp_text_add(&id, "slurm-%.100s%s%.100s", job, step ? "." : "", step ? step : "");
    else if (torchrun && strcmp(torchrun, "none") != 0)
        vp_text_add(&id, "torchrun-%.200s", torchrun);
    else /* torchrun's default id is the same for every job, and each worker leads a group. */
        vp_text_add(&id, "pgid-%d", torchrun ? getpgid(getppid()) : getpgrp());
    vp_text_json_string(line, buffer, sizeof buffer);
}

static void add_time(struct vp_text *line)
{
    struct timespec now;
    struct tm utc = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &utc);
    vp_text_add(line, "\"%04d-%02d-%02dT%02d:%02d:%02d.%03ldZ\"", utc.tm_year + 1900,
                utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                now.tv_nsec / 1000000);
}

static void add_start_ticks(struct vp_text *line)
{
    char status[1024];
    vp_quiet_read_file("/proc/self/stat", status, sizeof status);
    const char *space = strrchr(status, ')');
    for (int field = 2; space && field < 22; field++)
        space = strchr(space + 1, ' ');
    add_number(line, space ? space + 1 : NULL);
}

static void add_command(struct vp_text *line)
{
    static char arguments[VP_MOST_COMMAND_BYTES + 1];
    static char masked[VP_MASKED_BYTES(VP_MOST_COMMAND_BYTES)];
    size_t length = vp_quiet_read_file("/proc/self/cmdline", arguments, sizeof arguments);
    struct vp_masker masker = {0};
    vp_text_add(line, "[");
    for (size_t at = 0, end; at < length; at = end + 1) {
        end = at + strlen(arguments + at);
        struct vp_text word = vp_text_over(masked, sizeof masked);
        vp_mask_word(&masker, arguments + at, end == VP_MOST_COMMAND_BYTES, &word);
        vp_text_add(line, "%s", at ? "," : "");
        vp_text_json_string(line, masked, word.length);
    }
    vp_text_add(line, "]");
}

static void add_settings(struct vp_text *line, const struct vp_settings *settings)
{
    for (const struct vp_option *option = vp_options; option->name; option++) {
        vp_text_add(line, "%s\"", option == vp_options ? "{" : ",");
        for (const char *letter = option->flag; *letter; letter++)
            vp_text_add(line, "%c", *letter == '-' ? '_' : *letter);
        vp_text_add(line, "\":");
        vp_option_json(option, settings, line);
    }
    vp_text_add(line, "}");
}

/* Only what is safe in a file name and on a command line. */
static void add_name_part(struct vp_text *stem, const char *name)
{
    name = *name ? name : "unnamed";
    for (size_t at = 0; name[at] && at < NAME_BYTES_IN_FILE; at++) {
        char c = name[at];
        bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || strchr(DIGITS "_+", c);
        vp_text_add(stem, "%c", plain || (at && strchr(".-", c)) ? c : '_');
    }
    vp_text_add(stem, ".");
}

static struct vp_text unclosed_line;

void vp_start_log(const struct vp_settings *settings, int driver_version)
{
    struct utsname machine = {0};
    uname(&machine);
    /* A program that sets its title overwrites its name, often with its whole command line. */
    char program[VP_MASKED_TEXT_BYTES];
    vp_mask_text(program_invocation_short_name ? program_invocation_short_name : "", program);
    char stem_buffer[NAME_BYTES];
    struct vp_text stem = vp_text_over(stem_buffer, sizeof stem_buffer);
    add_name_part(&stem, program);
    add_name_part(&stem, machine.nodename);
    vp_text_add(&stem, "%d", getpid());
    vp_log_open(settings->dir, stem.data);

    /* A byte of user's text takes at most six when escaped or masked. */
    static char buffer[6 * (VP_MOST_COMMAND_BYTES + sizeof *settings + 2048)];
    struct vp_text line = vp_text_over(buffer, sizeof buffer);
    vp_text_add(&line,
                "{\"type\":\"start\",\"format\":%d,\"version\":\"%s\",\"run_id\":", LOG_FORMAT,
                VP_VERSION);
    add_run_id(&line, settings);
    vp_text_add(&line, ",\"time\":");
    add_time(&line);
    vp_text_add(&line, ",\"host\":");
    vp_text_json_string(&line, machine.nodename, NAME_BYTES);
    vp_text_add(&line, ",\"pid\":%d,\"start_ticks\":", getpid());
    add_start_ticks(&line);
    vp_text_add(&line, ",\"rank\":");
    add_number(&line, rank());
    vp_text_add(&line, ",\"program\":");
    vp_text_json_string(&line, program, NAME_BYTES);
    vp_text_add(&line, ",\"command\":");
    add_command(&line);
    vp_text_add(&line, ",\"settings\":");
    add_settings(&line, settings);
    vp_text_add(&line, ",\"driver_version\":%d", driver_version);
    unclosed_line = line;
}

struct vp_text vp_start_line(uint64_t segment)
{
    struct vp_text line = unclosed_line;
    vp_text_add(&line, ",\"segment\":%" PRIu64 "}\n", segment);
    return line;
}
