/* A subcommand lists each flag once, as a row of a table. Parsing, --help, the man page and the
 * shells' completions are all made from that table. */
#ifndef VP_CLI_COMMON_FLAGS_H
#define VP_CLI_COMMON_FLAGS_H

#include "base/options.h"
#include "cli/common/command.h"

#include <stddef.h>

/* A flag as the user gave it. */
struct vp_given_flag {
    const struct vp_command *command;
    const struct vp_flag *flag;
    const char *value; /* NULL if it has none */
    bool is_apart;     /* the value was the next word, with no "=" */
};

/* Stores the flag's value in `field`, or explains what is wrong with it and returns false. */
typedef bool vp_take_flag_fn(const struct vp_given_flag *given, void *field);

/* A table ends with a row of zeros. */
struct vp_flag {
    const char *name; /* without the dashes */
    /* The value as the help spells it, or NULL for a switch. The shells complete FILE, FOLDER and
     * the lower-case words of a list such as "auto|SIZE". */
    const char *value;
    const char *help; /* VP_CHOICES in it stands for the choices, with commas between them */
    vp_take_flag_fn *take;
    size_t offset; /* of the field in the subcommand's request */

    char letter;                      /* the short form, or 0 */
    const char *(*choice)(int index); /* the words that the value can be, then NULL */
    /* Makes the value optional. With no "=", the next word is the value if this accepts it. */
    bool (*is_value)(const char *word);
    /* Stands for the rows of another table, whose offsets count from this row's. */
    const struct vp_flag *include;
    const struct vp_option *setting; /* in the rows that `has_settings` adds */
};

#define VP_CHOICES "{choices}"
#define VP_GO_ON (-1)

struct vp_operands {
    char **words; /* ends with NULL */
    int count;
};

/* Fills `request` from the flags in argv, and returns VP_GO_ON. After it has printed the help or
 * explained a bad flag, it returns the exit status. */
int vp_flags_read(const struct vp_command *command, int argc, char **argv, void *request,
                  struct vp_operands *operands);

/* The usual kinds of value, with the type of the field that each fills. */
vp_take_flag_fn vp_take_switch; /* bool */
vp_take_flag_fn vp_take_text;   /* const char * */
vp_take_flag_fn vp_take_choice; /* int: the word's index among the choices */
vp_take_flag_fn vp_take_int;    /* int, from 0 */
vp_take_flag_fn vp_take_uint64; /* uint64_t */
vp_take_flag_fn vp_take_time;   /* int64_t, in nanoseconds */
/* struct vp_settings: the flag has the name and the values of a setting. */
vp_take_flag_fn vp_take_setting;

/* Says that the value cannot be read, and what was expected in its place. Returns false. */
bool vp_flag_refuse(const struct vp_given_flag *given, const char *expected, ...)
    __attribute__((format(printf, 2, 3)));

/* All of a subcommand's flags in the help's order: its table with the included ones spliced in,
 * then --help, then the settings. */
#define VP_MOST_FLAGS 64
struct vp_flag_list {
    struct vp_flag of[VP_MOST_FLAGS];
    int count;
};
void vp_flags_list(const struct vp_command *command, struct vp_flag_list *list);

/* Adds the flag's choices, with commas between them. */
void vp_flag_add_choices(const struct vp_flag *flag, struct vp_text *text);

#endif
