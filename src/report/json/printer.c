#include "report/json/printer.h"

#include "report/report.h"

#define FLAGS (JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15) | JSON_ENCODE_ANY)
#define MEMBER_MARGIN "  "
#define ITEM_MARGIN "    "

struct indented {
    FILE *out;
    const char *margin;
};

/* A line break within a string is escaped, so each one here is Jansson's layout. */
static int write_indented(const char *text, size_t length, void *self)
{
    const struct indented *indented = self;
    for (const char *end = text + length; text < end; text++) {
        putc_unlocked(*text, indented->out);
        if (*text == '\n')
            fputs_unlocked(indented->margin, indented->out);
    }
    return ferror_unlocked(indented->out) ? -1 : 0;
}

static void print_value(json_t *value, const char *margin, FILE *out)
{
    json_dump_callback(value, write_indented, &(struct indented){out, margin}, FLAGS);
    json_decref(value);
}

void vp_json_print(json_t *document, FILE *out)
{
    print_value(document, "", out);
    fputc('\n', out);
}

static void print_key(struct vp_json_printer *printer, const char *key)
{
    fprintf(printer->out, "%c\n" MEMBER_MARGIN "\"%s\": ", printer->has_members ? ',' : '{', key);
    printer->has_members = true;
}

void vp_json_print_member(struct vp_json_printer *printer, const char *key, json_t *value)
{
    print_key(printer, key);
    print_value(value, MEMBER_MARGIN, printer->out);
}

void vp_json_begin_list(struct vp_json_printer *printer, const char *key)
{
    print_key(printer, key);
    printer->has_items = false;
}

void vp_json_print_item(struct vp_json_printer *printer, json_t *value)
{
    fprintf(printer->out, "%c\n" ITEM_MARGIN, printer->has_items ? ',' : '[');
    printer->has_items = true;
    print_value(value, ITEM_MARGIN, printer->out);
}

void vp_json_end_list(struct vp_json_printer *printer)
{
    fputs(printer->has_items ? "\n" MEMBER_MARGIN "]" : "[]", printer->out);
}

void vp_json_end_document(struct vp_json_printer *printer)
{
    fputs("\n}\n", printer->out);
}
