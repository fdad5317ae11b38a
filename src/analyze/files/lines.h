/* Reads a stream line by line in a fixed space. A byte order mark and blank lines are skipped. */
#ifndef VP_ANALYZE_FILES_LINES_H
#define VP_ANALYZE_FILES_LINES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define VP_LONGEST_LINE (1 << 20)

struct vp_lines {
    FILE *stream;
    char *buffer;
    size_t start, end; /* of what has been read and not yet handed out */
    int64_t number;
    bool skipping; /* the rest of a line that was too long */
    int error;     /* errno of a failed read */
};

struct vp_line {
    const char *text; /* not terminated; valid until the next call */
    size_t length;
    bool ended;    /* by a newline, and not by the end of the file */
    bool too_long; /* text is only its beginning */
};

struct vp_lines vp_lines_open(FILE *stream);
bool vp_lines_next(struct vp_lines *lines, struct vp_line *line);

/* Leaves the stream open. */
void vp_lines_close(struct vp_lines *lines);

#endif
