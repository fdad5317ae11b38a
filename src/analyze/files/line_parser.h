/* Parses a log's lines into the same trees as json_loadb, several times faster.
 *
 * Nearly every line is a sample with the keys of the one before. Jansson spends most of its time on
 * building and freeing that tree, so the last sample's is kept, and yajl, which builds nothing,
 * streams the next line's values into it. Jansson gets every line that has other keys or any fault,
 * so it alone decides what is damaged and says why. */
#ifndef VP_ANALYZE_FILES_LINE_PARSER_H
#define VP_ANALYZE_FILES_LINE_PARSER_H

#include "analyze/files/lines.h"

#include <jansson.h>

struct vp_line_parser;

struct vp_line_parser *vp_line_parser_open(void);
void vp_line_parser_close(struct vp_line_parser *parser);

/* NULL if the line is not JSON; `error`, which may be NULL, then says why. The tree is the
 * parser's. Later calls may overwrite its values, though never its keys or the objects within it,
 * so copy what must last. */
const json_t *vp_line_parse(struct vp_line_parser *parser, const struct vp_line *line,
                            json_error_t *error);

#endif
