#include "cli/common/help.h"

#include "base/text.h"
#include "cli/common/flags.h"

#include <jansson.h>
#include <string.h>

#define INDENT 26
#define WIDTH 80
#define FLAGS_HEADING "Flags:"
#define SETTINGS_HEADING "Settings; a flag overrides its variable:"

/* One entry of a list: a term, and its meaning beside it. */
struct entry {
    char term[128];
    char meaning[1024];
};

static struct entry entry_of(const struct vp_flag *flag)
{
    struct entry entry;
    struct vp_text term = vp_text_over(entry.term, sizeof entry.term);
    if (flag->letter)
        vp_text_add(&term, "-%c, ", flag->letter);
    vp_text_add(&term, "--%s", flag->name);
    if (flag->value)
        vp_text_add(&term, flag->is_value ? "[=%s]" : " %s", flag->value);

    struct vp_text meaning = vp_text_over(entry.meaning, sizeof entry.meaning);
    const char *rest = flag->help, *choices = strstr(rest, VP_CHOICES);
    if (choices) {
        vp_text_add(&meaning, "%.*s", (int)(choices - rest), rest);
        vp_flag_add_choices(flag, &meaning);
        rest = choices + strlen(VP_CHOICES);
    }
    vp_text_add(&meaning, "%s", rest);
    if (flag->setting)
        vp_text_add(&meaning, "\n[%s%s%s]", flag->setting->name,
                    *flag->setting->fallback ? ", default " : "", flag->setting->fallback);
    return entry;
}

static void print_entry(struct entry entry, FILE *out)
{
    int column = fprintf(out, "  %s", entry.term);
    for (const char *rest = entry.meaning; *rest;) {
        if (column >= INDENT - 1) {
            fputc('\n', out);
            column = 0;
        }
        size_t length = strcspn(rest, "\n");
        if (length > WIDTH - INDENT) {
            const char *space = memrchr(rest, ' ', WIDTH - INDENT + 1);
            length = space ? (size_t)(space - rest) : length;
        }
        fprintf(out, "%*s%.*s", INDENT - column, "", (int)length, rest);
        rest += length + (rest[length] != '\0');
        column = WIDTH;
    }
    fputc('\n', out);
}

/* The heading that goes before this flag, or NULL. */
static const char *heading_at(const struct vp_flag_list *list, int at)
{
    if (at == 0)
        return FLAGS_HEADING;
    return list->of[at].setting && !list->of[at - 1].setting ? SETTINGS_HEADING : NULL;
}

void vp_help_print(const struct vp_command *command, FILE *out)
{
    fprintf(out, "Usage: vrampool %s%s%s\n\n%s\n", command->name ? command->name : "",
            command->name ? " " : "", command->usage, command->about);
    if (command->subcommands)
        fputs("\nCommands:\n", out);
    for (const struct vp_command *const *each = command->subcommands; each && *each; each++) {
        if ((*each)->summary)
            fprintf(out, "  %-8s %s\n", (*each)->name, (*each)->summary);
    }
    struct vp_flag_list list;
    vp_flags_list(command, &list);
    for (int at = 0; at < list.count; at++) {
        if (heading_at(&list, at))
            fprintf(out, "\n%s\n", heading_at(&list, at));
        print_entry(entry_of(&list.of[at]), out);
    }
    if (command->notes)
        fprintf(out, "\n%s\n", command->notes);
}

static json_t *flag_json(const struct vp_flag *flag, const char *heading)
{
    json_t *names = json_array(), *choices = json_array();
    if (flag->letter)
        json_array_append_new(names, json_sprintf("-%c", flag->letter));
    json_array_append_new(names, json_sprintf("--%s", flag->name));
    for (int index = 0; flag->choice && flag->choice(index); index++)
        json_array_append_new(choices, json_string(flag->choice(index)));
    struct entry entry = entry_of(flag);
    return json_pack("{so ss sb so ss? ss ss}", "names", names, "value",
                     flag->value ? flag->value : "", "is_value_optional", flag->is_value != NULL,
                     "choices", choices, "heading", heading, "term", entry.term, "meaning",
                     entry.meaning);
}

static json_t *page_json(const struct vp_command *command)
{
    static const char *const operands[] = {[VP_OPERANDS_NONE] = "nothing",
                                           [VP_OPERANDS_FILES] = "files",
                                           [VP_OPERANDS_PROGRAM] = "programs",
                                           [VP_OPERANDS_PROCESSES] = "processes",
                                           [VP_OPERANDS_COMMANDS] = "commands"};
    json_t *flags = json_array(), *subcommands = json_array();
    struct vp_flag_list list;
    vp_flags_list(command, &list);
    for (int at = 0; at < list.count; at++)
        json_array_append_new(flags, flag_json(&list.of[at], heading_at(&list, at)));
    for (const struct vp_command *const *each = command->subcommands; each && *each; each++) {
        if ((*each)->summary)
            json_array_append_new(subcommands, page_json(*each));
    }
    return json_pack("{ss ss ss ss ss ss so so}", "name", command->name ? command->name : "",
                     "summary", command->summary ? command->summary : "", "usage", command->usage,
                     "operand", operands[command->operands], "about", command->about, "notes",
                     command->notes ? command->notes : "", "flags", flags, "commands", subcommands);
}

void vp_help_print_json(const struct vp_command *command, FILE *out)
{
    json_t *page = page_json(command);
    json_object_set_new(page, "version", json_string(VP_VERSION));
    json_dumpf(page, out, 0);
    json_decref(page);
}
