/* Reads a gzip file as the file that it holds. */
#ifndef VP_ANALYZE_FORMATS_GZIP_H
#define VP_ANALYZE_FORMATS_GZIP_H

#include "analyze/model/model.h"

#include <errno.h>

#define VP_MOST_UNPACKED_BYTES ((size_t)1 << 30)

/* The errno of a read that failed for a cause that is already among the model's problems. */
#define VP_GZIP_ERRNO EBADMSG

/* Returns `stream` itself, which may be NULL, unless it holds gzip. The new stream cannot seek, and
 * closing it closes the old one, standard input aside. `model` may be NULL. */
FILE *vp_gzip_unwrap(FILE *stream, const char *path, struct vp_model *model);

#endif
