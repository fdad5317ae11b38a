/* A file that a command writes. A plain file is replaced whole, or not at all. */
#ifndef VP_CLI_COMMON_OUTPUT_H
#define VP_CLI_COMMON_OUTPUT_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

struct vp_output {
    FILE *stream;
    const char *path;
    char draft[PATH_MAX + 32]; /* empty when it is written in place */
};

/* NULL and "-" are standard output. Each says what went wrong before it returns false. */
bool vp_output_open(struct vp_output *output, const char *path);
bool vp_output_close(struct vp_output *output, bool keep);

#endif
