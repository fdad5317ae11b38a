#include "analyze/formats/formats.h"

#include "analyze/formats/gzip.h"
#include "analyze/formats/unsupported.h"

#include <stdlib.h>
#include <sys/stat.h>

static bool is_unsupported(struct vp_content content)
{
    return vp_unsupported_message(content);
}

static struct vp_workload *refuse(struct vp_content content, struct vp_model *model)
{
    vp_model_add_problem(model, content.path, VP_UNKNOWN, "%s", vp_unsupported_message(content));
    return NULL;
}

static const struct vp_format unsupported_format = {is_unsupported, refuse};

/* Those with the surest signs come first. */
static const struct vp_format *const formats[] = {
    &unsupported_format, &vp_snapshot_format, &vp_xplane_format, &vp_xla_format, &vp_csv_format,
};

const struct vp_format *vp_format_of(struct vp_content content)
{
    for (size_t at = 0; at < sizeof formats / sizeof formats[0]; at++) {
        if (formats[at]->claims(content))
            return formats[at];
    }
    return NULL;
}

uint8_t *vp_content_load(FILE *stream, const char *path, struct vp_model *model, size_t *length)
{
    struct stat file = {0};
    fstat(fileno(stream), &file);
    bool is_too_large = false;
    uint8_t *bytes = NULL;
    *length = 0;
    /* A byte to spare shows whether the end has come. */
    for (size_t capacity = VP_SIGNATURE_BYTES; !is_too_large;
         capacity = vp_min(vp_max(2 * capacity, (size_t)file.st_size + 1), VP_LARGEST_FILE + 1)) {
        uint8_t *larger = realloc(bytes, capacity);
        if (!larger)
            break;
        bytes = larger;
        *length += fread(bytes + *length, 1, capacity - *length, stream);
        /* A profiler's trace may be huge, and its start is enough to name it. */
        if (is_unsupported((struct vp_content){path, bytes, *length}))
            return bytes;
        if (ferror(stream))
            break;
        if (*length < capacity)
            return bytes;
        is_too_large = vp_max(*length, (size_t)file.st_size) > VP_LARGEST_FILE;
    }
    if (is_too_large)
        vp_model_add_problem(model, path, VP_UNKNOWN,
                             "not a vrampool log or trace, and other files may be %zu GiB at most",
                             VP_LARGEST_FILE >> 30);
    else if (errno != VP_GZIP_ERRNO)
        vp_model_add_problem(model, path, VP_UNKNOWN, "cannot read: %s", strerror(errno));
    free(bytes);
    return NULL;
}
