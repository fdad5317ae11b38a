/* Finds a function in the loaded objects without the loader. Its locks must not be taken under
 * PyTorch's allocator mutex: a thread that holds one may be waiting for that mutex, or for the GIL.
 */
#ifndef VP_DRIVER_DEFINITIONS_H
#define VP_DRIVER_DEFINITIONS_H

/* The definition that a caller would have bound to without us, or NULL. `likely` is a part of the
 * name of the file that usually has it. */
void *vp_definition_after_ours(const char *symbol, const char *likely);

#endif
