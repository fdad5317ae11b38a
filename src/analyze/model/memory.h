/* The command's own memory and strings. */
#ifndef VP_ANALYZE_MODEL_MEMORY_H
#define VP_ANALYZE_MODEL_MEMORY_H

#include <stddef.h>

/* Zeroed memory and copies of text. They end the command when memory runs out. */
void *vp_model_allocate(size_t bytes) __attribute__((returns_nonnull));
char *vp_model_copy(const char *text);
_Noreturn void vp_model_out_of_memory(void);

/* Gives `items` room for one more than `count`, and returns where they then are. */
void *vp_model_grow(void *items, size_t count, size_t *capacity, size_t item_bytes);

/* As strcmp, with NULL as "". */
int vp_text_compare(const char *a, const char *b);

#endif
