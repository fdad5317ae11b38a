#include "report/export/frame_parts.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* The parenthesis that the last one closes. A C++ name and a path may both have their own. */
static char *find_opening(char *frame, char *end)
{
    int depth = 0;
    for (char *at = end; at-- > frame && (depth || at == end - 1);) {
        depth += (*at == ')') - (*at == '(');
        if (!depth && *at == '(' && at > frame && at[-1] == ' ')
            return at;
    }
    return NULL;
}

void vp_frame_take_apart(const char *frame, struct vp_frame_parts *parts)
{
    struct vp_text text = vp_text_over(parts->buffer, sizeof parts->buffer);
    vp_text_printable(&text, frame, VP_MOST_FRAME_BYTES);
    char *end = parts->buffer + text.length, *opening = find_opening(parts->buffer, end);
    parts->function = parts->buffer;
    parts->file = opening ? opening + 1 : end;
    parts->line = 0;
    if (!opening)
        return;
    opening[-1] = end[-1] = '\0';
    char *colon = strrchr(parts->file, ':'), *rest;
    long number = colon ? strtol(colon + 1, &rest, 10) : -1;
    if (number >= 0 && number <= INT32_MAX && rest > colon + 1 && (!*rest || *rest == ',')) {
        parts->line = (int32_t)number;
        *colon = '\0';
    }
}
