/* Splits CSV text into rows of cells with libcsv, and keeps count of the lines. */
#ifndef VP_ANALYZE_FORMATS_CELLS_H
#define VP_ANALYZE_FORMATS_CELLS_H

#include "analyze/formats/formats.h"

#define VP_MOST_COLUMNS 256

/* Without its quotes and the spaces around it. It is valid until the next row is read. */
struct vp_cell {
    const char *text;
    int length;
};

struct vp_row {
    int64_t line;  /* on which it begins */
    int count;     /* those past VP_MOST_COLUMNS are counted, and not kept */
    int filled;    /* up to the last that is not empty */
    bool is_ended; /* by a line break */
    bool has_open_quote;
    struct vp_cell cells[VP_MOST_COLUMNS];
};

/* A place in the text. A copy reads on by itself. */
struct vp_cells {
    const char *at, *end;
    int64_t line;
    char separator;    /* a space stands for any run of them */
    const char *fault; /* why the text stops short of the file's end, or NULL */
    struct vp_cell_parser *parser;
};

/* Drops a byte-order mark, and turns UTF-16 into UTF-8. */
struct vp_cells vp_cells_open(struct vp_content content);
void vp_cells_close(struct vp_cells *cells);

/* False at the end. */
bool vp_cells_next(struct vp_cells *cells, struct vp_row *row);

/* In any letter case. */
bool vp_cell_is(struct vp_cell cell, const char *word);

#endif
