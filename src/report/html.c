#include "report/json.h"
#include "report/report.h"

#include <stdlib.h>

#define MOST_DATA_BYTES 4500000
#define MOST_HOLDERS 4096
#define FEWEST_SLOTS 8
#define FLAGS (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12))

/* The page on either side of its data; the build makes them from html/. */
extern const char vp_html_before[], vp_html_after[];

/* With no "<" in it, no text can end the script that holds the data. */
static size_t print_data(const char *text, FILE *out)
{
    size_t length = 0;
    for (; *text; text++) {
        const char *piece = *text == '<' ? "\\u003c" : (char[]){*text, '\0'};
        length += strlen(piece);
        if (out)
            fputs(piece, out);
    }
    return length;
}

void vp_report_html(const struct vp_model *model, FILE *out)
{
    struct vp_page_budget budget = {MOST_HOLDERS, VP_TIMELINE_SLOTS};
    char *text = NULL;
    do {
        free(text);
        json_t *data = vp_model_json(model, &budget);
        text = json_dumps(data, FLAGS);
        json_decref(data);
        budget.holders /= 4;
        budget.slots =
            (int)vp_max((uint64_t)budget.slots / (budget.holders > 256 ? 1 : 3), FEWEST_SLOTS);
    } while (text && budget.holders && print_data(text, NULL) > MOST_DATA_BYTES);
    fputs(vp_html_before, out);
    print_data(text ? text : "null", out);
    fputs(vp_html_after, out);
    free(text);
}
