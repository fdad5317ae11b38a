#include "cli/common/command.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define MESSAGE_BYTES 4096
#define HELP_INDENT 26
#define HELP_WIDTH 80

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

int vp_next_flag(const struct vp_command *command, int argc, char **argv,
                 const struct option *flags, bool in_order)
{
    opterr = 0;
    char letters[32];
    struct vp_text list = vp_text_over(letters, sizeof letters);
    vp_text_add(&list, "%s:", in_order ? "+" : "");
    for (const struct option *known = flags; known->name; known++) {
        if (known->val <= 'z')
            vp_text_add(&list, "%c%s", known->val, known->has_arg ? ":" : "");
    }
    int flag = getopt_long(argc, argv, letters, flags, NULL);
    if (flag != ':' && flag != '?')
        return flag;

    const char *word = argv[optind - 1];
    if (flag == ':')
        vp_usage_error(command, "%s needs a value", word);
    else if (!optopt)
        vp_usage_error(command, "unknown flag %s", word);
    else if (strncmp(word, "--", 2) == 0 && strchr(word, '=') && (optopt > 0xff || optopt == 'h'))
        vp_usage_error(command, "%.*s takes no value", (int)strcspn(word, "="), word);
    else
        vp_usage_error(command, "unknown flag -%c", optopt);
    return '?';
}

bool vp_take_number(const struct vp_command *command, const char *flag, uint64_t most,
                    uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(optarg, &end, 10);
    if (isdigit((unsigned char)*optarg) && !*end && !errno && *number <= most)
        return true;
    vp_usage_error(command, "%s \"%s\": expected a whole number from 0", flag, optarg);
    return false;
}

bool vp_take_device(const struct vp_command *command, int *device)
{
    uint64_t number;
    if (!vp_take_number(command, "--device", INT_MAX, &number))
        return false;
    *device = (int)number;
    return true;
}

int vp_help_or_refuse(const struct vp_command *command, int flag)
{
    if (flag != 'h')
        return VP_EXIT_USAGE;
    command->help();
    return VP_EXIT_OK;
}

void vp_help_entry(const char *flag, const char *meaning)
{
    int column = printf("  %s", flag);
    while (*meaning) {
        if (column >= HELP_INDENT - 1) {
            putchar('\n');
            column = 0;
        }
        size_t length = strcspn(meaning, "\n");
        if (length > HELP_WIDTH - HELP_INDENT) {
            const char *space = memrchr(meaning, ' ', HELP_WIDTH - HELP_INDENT + 1);
            length = space ? (size_t)(space - meaning) : length;
        }
        printf("%*s%.*s", HELP_INDENT - column, "", (int)length, meaning);
        meaning += length + (meaning[length] != '\0');
        column = HELP_WIDTH;
    }
    putchar('\n');
}
