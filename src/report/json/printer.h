/* Prints the text of vp_json_print piece by piece, so that a long list is never in memory whole. */
#ifndef VP_REPORT_JSON_PRINTER_H
#define VP_REPORT_JSON_PRINTER_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Set the first member; the rest starts zeroed. The document is an object with at least one member.
 * Keys are plain words. Each value is released once it is printed. */
struct vp_json_printer {
    FILE *out;
    bool has_members, has_items;
};

void vp_json_print_member(struct vp_json_printer *printer, const char *key, json_t *value);
void vp_json_begin_list(struct vp_json_printer *printer, const char *key);
void vp_json_print_item(struct vp_json_printer *printer, json_t *value);
void vp_json_end_list(struct vp_json_printer *printer);
void vp_json_end_document(struct vp_json_printer *printer);

#endif
