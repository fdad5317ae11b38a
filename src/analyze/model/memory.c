#include "analyze/model/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void vp_model_out_of_memory(void)
{
    fputs("vrampool: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void *vp_model_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        vp_model_out_of_memory();
    return memory;
}

void *vp_model_grow(void *items, size_t count, size_t *capacity, size_t item_bytes)
{
    if (count < *capacity)
        return items;
    *capacity = 2 * count + 16;
    items = reallocarray(items, *capacity, item_bytes);
    if (!items)
        vp_model_out_of_memory();
    return items;
}

char *vp_model_copy(const char *text)
{
    return text ? memcpy(vp_model_allocate(strlen(text) + 1), text, strlen(text) + 1) : NULL;
}

int vp_text_compare(const char *a, const char *b)
{
    return a == b ? 0 : strcmp(a ? a : "", b ? b : "");
}
