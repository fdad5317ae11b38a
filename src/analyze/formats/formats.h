/* Readers of other tools' files, chosen by content. */
#ifndef VP_ANALYZE_FORMATS_FORMATS_H
#define VP_ANALYZE_FORMATS_FORMATS_H

#include "analyze/workload/workload.h"

struct vp_content {
    const char *path; /* the model's text */
    const uint8_t *bytes;
    size_t length;
};

struct vp_format {
    /* A quick look. A file of this format that is cut or damaged should still be claimed. */
    bool (*claims)(struct vp_content content);

    /* A workload for each device; or NULL, with the cause among the model's problems. */
    struct vp_workload *(*read)(struct vp_content content, struct vp_model *model);
};

extern const struct vp_format vp_csv_format, vp_snapshot_format, vp_xla_format, vp_xplane_format;

/* The whole file is held in memory. */
#define VP_LARGEST_FILE ((size_t)1 << 30)

/* The rest of the stream, to be freed; or NULL, with the cause among the model's problems. */
uint8_t *vp_content_load(FILE *stream, const char *path, struct vp_model *model, size_t *length);

/* NULL if none claims it. For a file of unsupported.h, it is one that says what to do. */
const struct vp_format *vp_format_of(struct vp_content content);

#endif
