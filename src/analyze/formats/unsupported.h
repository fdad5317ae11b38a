/* Common files that we recognize and do not read. */
#ifndef VP_ANALYZE_FORMATS_UNSUPPORTED_H
#define VP_ANALYZE_FORMATS_UNSUPPORTED_H

#include "analyze/formats/formats.h"

/* So much of a file's start is enough to tell. */
#define VP_SIGNATURE_BYTES ((size_t)64 << 10)

/* What the file is, and how to make one that we read; NULL if it is none of them. */
const char *vp_unsupported_message(struct vp_content content);

#endif
