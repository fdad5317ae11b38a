#include "analyze/formats/formats.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#define FIRST_CAPACITY ((size_t)64 << 10)
#define COMPRESSED(name, tool)                                                                     \
    "the file is compressed with " name ". Unpack it, or pipe it from " tool                       \
    " and give - as its name"

static const struct archive {
    const char *magic, *message;
} archives[] = {
    {"\x1f\x8b", COMPRESSED("gzip", "zcat")},
    {"\x28\xb5\x2f\xfd", COMPRESSED("zstd", "zstdcat")},
    {"\3757zXZ", COMPRESSED("xz", "xzcat")},
    {"BZh91AY", COMPRESSED("bzip2", "bzcat")},
    {"PK\x03\x04", "the file is a zip archive, as spreadsheets and PyTorch checkpoints also are. "
                   "Unpack it, or save the sheet as CSV"},
    {"\xd0\xcf\x11\xe0", "the file is an Excel workbook or another Office file. Save it as CSV"},
};

static const struct archive *archive_of(struct vp_content content)
{
    for (size_t at = 0; at < sizeof archives / sizeof *archives; at++) {
        size_t length = strlen(archives[at].magic);
        if (content.length >= length && memcmp(content.bytes, archives[at].magic, length) == 0)
            return &archives[at];
    }
    return NULL;
}

static bool is_archive(struct vp_content content)
{
    return archive_of(content);
}

static struct vp_workload *refuse_archive(struct vp_content content, struct vp_model *model)
{
    vp_model_add_problem(model, content.path, VP_UNKNOWN, "%s", archive_of(content)->message);
    return NULL;
}

static const struct vp_format archive_format = {is_archive, refuse_archive};

/* Those with the surest signs come first. */
static const struct vp_format *const formats[] = {
    &archive_format,
    &vp_snapshot_format,
    &vp_xla_format,
    &vp_csv_format,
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
    bool is_too_large = (uint64_t)file.st_size > VP_LARGEST_FILE;
    uint8_t *bytes = NULL;
    *length = 0;
    /* A byte to spare shows whether the end has come. */
    for (size_t capacity = vp_max((size_t)file.st_size + 1, FIRST_CAPACITY); !is_too_large;
         capacity = vp_min(2 * capacity, VP_LARGEST_FILE + 1)) {
        uint8_t *larger = realloc(bytes, capacity);
        if (!larger)
            break;
        bytes = larger;
        *length += fread(bytes + *length, 1, capacity - *length, stream);
        if (ferror(stream))
            break;
        if (*length < capacity)
            return bytes;
        is_too_large = *length > VP_LARGEST_FILE;
    }
    if (is_too_large)
        vp_model_add_problem(model, path, VP_UNKNOWN,
                             "not a vrampool log or trace, and other files may be %zu GiB at most",
                             VP_LARGEST_FILE >> 30);
    else
        vp_model_add_problem(model, path, VP_UNKNOWN, "cannot read: %s", strerror(errno));
    free(bytes);
    return NULL;
}
