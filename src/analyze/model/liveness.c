#include "analyze/model/liveness.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define STATE_FIELD 3
#define START_TICKS_FIELD 22
#define MISSED_SAMPLES 3
#define SLACK_S 60 /* for clocks that differ, and for file systems that show writes late */

static bool runs_here(const struct vp_process *process)
{
    char text[2048];
    snprintf(text, sizeof text, "/proc/%" PRId64 "/stat", process->pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return false;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);

    const char *field = strrchr(text, ')'); /* the name before it may hold anything */
    for (int number = STATE_FIELD; field && number <= START_TICKS_FIELD; number++) {
        field = strchr(field + 1, ' ');
        if (field && number == STATE_FIELD && (field[1] == 'Z' || field[1] == 'X'))
            return false;
    }
    return field && strtoll(field, NULL, 10) == process->start_ticks;
}

static bool has_fresh_samples(const struct vp_process *process)
{
    double interval_s = fmax(vp_real_read(json_object_get(process->settings, "interval")), 0);
    double silent_s = (double)time(NULL) - vp_process_start_s(process) - process->duration_s;
    return fabs(silent_s) < MISSED_SAMPLES * interval_s + SLACK_S;
}

bool vp_process_is_running(const struct vp_process *process)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    if (process->host && strcmp(process->host, host) == 0 && process->start_ticks != VP_UNKNOWN)
        return runs_here(process);
    return has_fresh_samples(process);
}
