/* Writes plain data as a Python pickle, with only the opcodes that the unpickler in PyTorch's
 * memory viewer knows. */
#ifndef VP_REPORT_EXPORT_PICKLER_H
#define VP_REPORT_EXPORT_PICKLER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct vp_pickler {
    FILE *out;
    struct vp_memo *memo;
};

struct vp_pickler vp_pickler_open(FILE *out);
void vp_pickler_close(struct vp_pickler *pickler);

void vp_pickler_integer(struct vp_pickler *pickler, int64_t value);
void vp_pickler_boolean(struct vp_pickler *pickler, bool value);
void vp_pickler_pair(struct vp_pickler *pickler, int64_t first, int64_t second); /* a tuple */
void vp_pickler_text(struct vp_pickler *pickler, const char *utf8);

/* Text that stays at its address, and so is written once. */
void vp_pickler_word(struct vp_pickler *pickler, const char *word);

/* Keys and values alternate between these two. */
void vp_pickler_begin_dict(struct vp_pickler *pickler);
void vp_pickler_end_dict(struct vp_pickler *pickler);

/* Each item is followed by vp_pickler_append. */
void vp_pickler_list(struct vp_pickler *pickler);
void vp_pickler_append(struct vp_pickler *pickler);

/* Writes again the value that was remembered under `key`, if there is one. */
bool vp_pickler_recall(struct vp_pickler *pickler, const void *key);
void vp_pickler_remember(struct vp_pickler *pickler, const void *key); /* the value just written */

#endif
