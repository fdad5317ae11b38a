#include "cli/common/output.h"

#include "analyze/files/file_set.h"
#include "cli/common/command.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail(const struct vp_output *output)
{
    vp_tell("cannot write %s: %s", output->path, strerror(errno));
    return false;
}

bool vp_output_open(struct vp_output *output, const char *path)
{
    struct stat status;
    struct vp_member member;
    *output = (struct vp_output){stdout, path, ""};
    if (!path || strcmp(path, "-") == 0)
        return true;
    bool exists = lstat(path, &status) == 0;
    if (exists && vp_member_name((char *)path, &member)) {
        vp_tell("will not overwrite %s, which is named as a log or a trace is", path);
        return false;
    }
    if (!exists || S_ISREG(status.st_mode))
        snprintf(output->draft, sizeof output->draft, "%s.%d.tmp", path, getpid());
    output->stream = *output->draft ? fopen(output->draft, "wxe") : fopen(path, "we");
    return output->stream || fail(output);
}

bool vp_output_close(struct vp_output *output, bool keep)
{
    if (output->stream == stdout)
        return true;
    bool written = fflush(output->stream) == 0 && !ferror(output->stream);
    written = fclose(output->stream) == 0 && written;
    if (written && keep && *output->draft)
        written = rename(output->draft, output->path) == 0;
    if (!written)
        fail(output);
    if (*output->draft && !(written && keep))
        unlink(output->draft);
    return written;
}
