/* Reads a cell as a whole number, however a spreadsheet has dressed it, and never guesses. */
#ifndef VP_ANALYZE_FORMATS_WHOLE_NUMBER_H
#define VP_ANALYZE_FORMATS_WHOLE_NUMBER_H

#include "analyze/formats/cells.h"

/* Returns NULL, or what is wrong, to follow the cell's text in a message. `separator` is the
 * file's: where that is a comma, the decimal mark is a point. */
const char *vp_whole_number(struct vp_cell cell, char separator, int64_t *number);

#endif
