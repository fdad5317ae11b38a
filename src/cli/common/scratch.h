/* This user's private folder for temporary files: $TMPDIR/vrampool-UID.
 * Each function says what went wrong before it returns false. */
#ifndef VP_CLI_COMMON_SCRATCH_H
#define VP_CLI_COMMON_SCRATCH_H

#include <limits.h>
#include <stdbool.h>

/* A new folder that is kept while this process lives, across exec too, or a descendant that has
 * inherited its descriptors. A later call, in any process, removes those whose users are gone. */
bool vp_scratch_make(char folder[static PATH_MAX]);

void vp_scratch_remove(const char *folder);

/* Another name for a folder, the same on every call. */
bool vp_scratch_alias(const char *folder, char alias[PATH_MAX]);

#endif
