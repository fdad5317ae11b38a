/* Names for addresses in native code, from the files that hold it. */
#ifndef VP_ANALYZE_STACKS_SYMBOLS_H
#define VP_ANALYZE_STACKS_SYMBOLS_H

#include "analyze/model/model.h"

#define VP_MOST_INLINED 8

/* The text belongs to the model. */
struct vp_source_place {
    const char *function;
    const char *file; /* NULL if unknown */
    int line;
};

/* `folder`, or NULL, is searched for copies of the files and for their debug information.
 * Takes DEBUGINFOD_URLS out of the environment. */
struct vp_symbols *vp_symbols_open(const char *folder);
void vp_symbols_close(struct vp_symbols *symbols);

/* What was running at a return address: inlined functions first, then the one that holds them.
 * Returns how many. A file with another build ID, given in hexadecimal, is not used, and becomes
 * one of the model's problems. */
size_t vp_symbols_find(struct vp_model *model, const char *path, const char *build_id,
                       uint64_t address, struct vp_source_place places[static VP_MOST_INLINED]);

#endif
