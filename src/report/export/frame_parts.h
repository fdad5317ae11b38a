/* A frame's text, taken apart for formats that have a field for each part. */
#ifndef VP_REPORT_EXPORT_FRAME_PARTS_H
#define VP_REPORT_EXPORT_FRAME_PARTS_H

#include <stdint.h>

#define VP_MOST_FRAME_BYTES 1024

struct vp_frame_parts {
    char *function, *file; /* printable UTF-8, in `buffer`. The file may be a module, or empty */
    int32_t line;          /* 0 if it has none */
    char buffer[4 * VP_MOST_FRAME_BYTES];
};

/* Of "function (file:line, module)", where the line and the module are optional. */
void vp_frame_take_apart(const char *frame, struct vp_frame_parts *parts);

#endif
