#include "cli/common/flags.h"

#include "base/quantity.h"
#include "base/text.h"
#include "cli/common/help.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* getopt_long returns a flag's letter, or for a flag with none this number plus its index. */
#define FIRST_INDEX 0x100

bool vp_flag_refuse(const struct vp_given_flag *given, const char *expected, ...)
{
    char forms[1024];
    va_list args;
    va_start(args, expected);
    vsnprintf(forms, sizeof forms, expected, args);
    va_end(args);
    vp_usage_error(given->command, "cannot read --%s \"%s\": expected %s", given->flag->name,
                   given->value, forms);
    return false;
}

void vp_flag_add_choices(const struct vp_flag *flag, struct vp_text *text)
{
    for (int index = 0; flag->choice(index); index++)
        vp_text_add(text, "%s%s", index ? ", " : "", flag->choice(index));
}

bool vp_take_switch(const struct vp_given_flag *given, void *field)
{
    (void)given;
    *(bool *)field = true;
    return true;
}

bool vp_take_text(const struct vp_given_flag *given, void *field)
{
    *(const char **)field = given->value;
    return true;
}

bool vp_take_choice(const struct vp_given_flag *given, void *field)
{
    for (int index = 0; given->flag->choice(index); index++) {
        if (vp_is_word(given->value, given->flag->choice(index))) {
            *(int *)field = index;
            return true;
        }
    }
    char buffer[1024];
    struct vp_text choices = vp_text_over(buffer, sizeof buffer);
    vp_flag_add_choices(given->flag, &choices);
    return vp_flag_refuse(given, "one of %s", buffer);
}

static bool take_number(const struct vp_given_flag *given, uint64_t most, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(given->value, &end, 10);
    return (isdigit((unsigned char)*given->value) && !*end && !errno && *number <= most) ||
           vp_flag_refuse(given, "a whole number from 0");
}

bool vp_take_int(const struct vp_given_flag *given, void *field)
{
    uint64_t number;
    if (!take_number(given, INT_MAX, &number))
        return false;
    *(int *)field = (int)number;
    return true;
}

bool vp_take_uint64(const struct vp_given_flag *given, void *field)
{
    return take_number(given, UINT64_MAX, field);
}

bool vp_take_time(const struct vp_given_flag *given, void *field)
{
    return vp_parse_time(given->value, field) ||
           vp_flag_refuse(given, "a time such as 500ms, 30s or 2m");
}

bool vp_take_setting(const struct vp_given_flag *given, void *field)
{
    const struct vp_option *option = vp_options;
    while (strcmp(option->flag, given->flag->name) != 0)
        option++;
    char buffer[1024];
    struct vp_text complaint = vp_text_over(buffer, sizeof buffer);
    if (vp_option_set(option, given->value, field, &complaint))
        return true;
    vp_usage_error(given->command, "--%s: %s", option->flag, buffer);
    return false;
}

/* Checks a setting's flag, and sets its variable for the program that will run. */
static int export_setting(struct vp_given_flag given)
{
    struct vp_settings unused;
    given.value = given.value ? given.value : "1";
    if (given.is_apart && strncmp(given.value, "--", 2) == 0)
        return vp_usage_error(given.command, "--%s needs a value", given.flag->name);
    if (!vp_take_setting(&given, &unused))
        return VP_EXIT_USAGE;
    if (setenv(given.flag->setting->name, given.value, 1) == 0)
        return VP_GO_ON;
    vp_tell("cannot set %s: %s", given.flag->setting->name, strerror(errno));
    return VP_EXIT_FAILURE;
}

static bool is_0_or_1(const char *word)
{
    return strcmp(word, "0") == 0 || strcmp(word, "1") == 0;
}

static void append(struct vp_flag_list *list, struct vp_flag flag)
{
    assert(list->count < VP_MOST_FLAGS);
    list->of[list->count++] = flag;
}

static void append_table(struct vp_flag_list *list, const struct vp_flag *table, size_t offset)
{
    for (const struct vp_flag *row = table; row && (row->name || row->include); row++) {
        struct vp_flag flag = *row;
        flag.offset += offset;
        if (flag.include)
            append_table(list, flag.include, flag.offset);
        else
            append(list, flag);
    }
}

void vp_flags_list(const struct vp_command *command, struct vp_flag_list *list)
{
    list->count = 0;
    append_table(list, command->flags, 0);
    append(list, (struct vp_flag){"help", .help = "show this page", .letter = 'h'});
    for (const struct vp_option *option = vp_options; command->has_settings && option->name;
         option++) {
        bool is_switch = strcmp(option->argument, "0|1") == 0;
        append(list, (struct vp_flag){option->flag, option->argument, option->help,
                                      .is_value = is_switch ? is_0_or_1 : NULL, .setting = option});
    }
}

/* The flags in the two forms that getopt_long takes. */
struct getopt_tables {
    struct option names[VP_MOST_FLAGS + 1];
    char letters[2 * VP_MOST_FLAGS + 3];
};

static void fill_getopt_tables(const struct vp_command *command, const struct vp_flag_list *list,
                               struct getopt_tables *tables)
{
    struct vp_text letters = vp_text_over(tables->letters, sizeof tables->letters);
    /* The flags after a program's name are the program's own. */
    vp_text_add(&letters, "%s:", command->operands == VP_OPERANDS_PROGRAM ? "+" : "");
    for (int at = 0; at < list->count; at++) {
        const struct vp_flag *flag = &list->of[at];
        int takes = !flag->value     ? no_argument
                    : flag->is_value ? optional_argument
                                     : required_argument;
        tables->names[at] = (struct option){flag->name, takes, NULL,
                                            flag->letter ? flag->letter : FIRST_INDEX + at};
        if (flag->letter)
            vp_text_add(&letters, "%c%s", flag->letter, flag->value ? ":" : "");
    }
    tables->names[list->count] = (struct option){0};
}

static const struct vp_flag *flag_of(const struct vp_flag_list *list, int code)
{
    for (int at = 0; code && at < list->count; at++) {
        if (code == list->of[at].letter || code == FIRST_INDEX + at)
            return &list->of[at];
    }
    return NULL;
}

/* getopt_long has returned ':' or '?', and `word` is the last that it passed. */
static int explain_bad_flag(const struct vp_command *command, const struct vp_flag_list *list,
                            int code, const char *word)
{
    if (code == ':')
        return vp_usage_error(command, "%s needs a value", word);
    if (!optopt)
        return vp_usage_error(command, "unknown flag %s", word);
    if (flag_of(list, optopt))
        return vp_usage_error(command, "%.*s takes no value", (int)strcspn(word, "="), word);
    return vp_usage_error(command, "unknown flag -%c", optopt);
}

static int take(const struct vp_command *command, const struct vp_flag *flag, char **argv,
                void *request)
{
    if (flag->letter == 'h') {
        vp_help_print(command, stdout);
        return VP_EXIT_OK;
    }
    const char *value = optarg;
    if (!value && flag->is_value && argv[optind] && flag->is_value(argv[optind]))
        value = argv[optind++];
    struct vp_given_flag given = {command, flag, value, value && value == argv[optind - 1]};
    if (flag->setting)
        return export_setting(given);
    return flag->take(&given, (char *)request + flag->offset) ? VP_GO_ON : VP_EXIT_USAGE;
}

int vp_flags_read(const struct vp_command *command, int argc, char **argv, void *request,
                  struct vp_operands *operands)
{
    struct vp_flag_list list;
    struct getopt_tables tables;
    vp_flags_list(command, &list);
    fill_getopt_tables(command, &list, &tables);
    opterr = 0;
    for (int code; (code = getopt_long(argc, argv, tables.letters, tables.names, NULL)) != -1;) {
        const struct vp_flag *flag = flag_of(&list, code);
        int status = flag ? take(command, flag, argv, request)
                          : explain_bad_flag(command, &list, code, argv[optind - 1]);
        if (status != VP_GO_ON)
            return status;
    }
    *operands = (struct vp_operands){argv + optind, argc - optind};
    return VP_GO_ON;
}
