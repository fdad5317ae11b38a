#include "base/message.h"

#include "base/quiet_io.h"
#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static struct stat first_stderr;
static atomic_bool noted;

void vp_message_note_stderr(void)
{
    if (!noted)
        vp_quiet_stat(STDERR_FILENO, &first_stderr);
    noted = true;
}

static bool stderr_is_for_messages(void)
{
    struct stat now;
    /* Another library's constructor can use CUDA before ours has run. */
    return !noted || (vp_quiet_stat(STDERR_FILENO, &now) && vp_same_file(&now, &first_stderr)) ||
           isatty(STDERR_FILENO);
}

void vp_say(const char *format, ...)
{
    int saved_errno = errno;
    char raw[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);

    char buffer[2048];
    struct vp_text line = vp_text_over(buffer, sizeof buffer);
    vp_text_add(&line, "vrampool: ");
    vp_text_printable(&line, raw, sizeof raw);
    buffer[line.length] = '\n';
    size_t written;
    if (stderr_is_for_messages())
        vp_quiet_write(STDERR_FILENO, buffer, line.length + 1, &written);
    errno = saved_errno;
}

void vp_warn_no_memory(void)
{
    VP_WARN_ONCE("no host memory for our records; the program runs on, but figures may be low");
}
