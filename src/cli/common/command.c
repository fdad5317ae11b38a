#include "cli/common/command.h"

#include "base/text.h"

#include <stdarg.h>

#define MESSAGE_BYTES 4096

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list args)
{
    char raw[MESSAGE_BYTES];
    char safe[4 * MESSAGE_BYTES];
    vsnprintf(raw, sizeof raw, format, args);
    struct vp_text text = vp_text_over(safe, sizeof safe);
    vp_text_printable(&text, raw, sizeof raw);
    fflush(stdout);
    fprintf(stderr, "vrampool: %s\n", safe);
}

void vp_tell(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(format, args);
    va_end(args);
}

int vp_usage_error(const struct vp_command *command, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(format, args);
    va_end(args);
    fprintf(stderr, "Try 'vrampool %s%s--help'.\n", command ? command->name : "",
            command ? " " : "");
    return VP_EXIT_USAGE;
}
