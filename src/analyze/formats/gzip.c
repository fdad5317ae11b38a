#include "analyze/formats/gzip.h"

#include <limits.h>
#include <stdlib.h>
#include <zlib.h>

#define GZIP_FIRST_BYTE 0x1f
#define GZIP_SECOND_BYTE 0x8b
#define GZIP_WINDOW_BITS (MAX_WBITS + 16) /* so zlib reads gzip's header, and checks its CRC */

struct gzip {
    FILE *packed;
    const char *path;
    struct vp_model *model;
    z_stream inflater;
    bool is_within_member, has_failed;
    size_t unpacked_bytes;
    unsigned char input[64 << 10];
};

static void fail(struct gzip *gzip, const char *what, const char *detail)
{
    gzip->has_failed = true;
    if (gzip->model)
        vp_model_add_problem(gzip->model, gzip->path, VP_UNKNOWN, "%s%s", what, detail);
}

static bool has_input(struct gzip *gzip)
{
    z_stream *inflater = &gzip->inflater;
    if (inflater->avail_in)
        return true;
    inflater->next_in = gzip->input;
    inflater->avail_in = (uInt)fread(gzip->input, 1, sizeof gzip->input, gzip->packed);
    if (ferror(gzip->packed))
        fail(gzip, "cannot read: ", strerror(errno));
    else if (!inflater->avail_in && gzip->is_within_member)
        fail(gzip, "the gzip file is cut short", "");
    return inflater->avail_in && !gzip->has_failed;
}

/* Members may follow one another, and zeros may pad the last, as gzip itself allows. */
static void inflate_some(struct gzip *gzip)
{
    z_stream *inflater = &gzip->inflater;
    if (!gzip->is_within_member && !*inflater->next_in) {
        inflater->next_in++;
        inflater->avail_in--;
        return;
    }
    int status = inflate(inflater, Z_NO_FLUSH);
    gzip->is_within_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        inflateReset(inflater);
    else if (status != Z_OK)
        fail(gzip, "the gzip file is damaged: ", inflater->msg ? inflater->msg : zError(status));
}

static ssize_t read_unpacked(void *cookie, char *buffer, size_t size)
{
    struct gzip *gzip = cookie;
    z_stream *inflater = &gzip->inflater;
    uInt room = (uInt)vp_min(size, UINT_MAX);
    inflater->next_out = (Bytef *)buffer;
    inflater->avail_out = room;
    while (inflater->avail_out && !gzip->has_failed && has_input(gzip))
        inflate_some(gzip);
    size_t made = room - inflater->avail_out;
    gzip->unpacked_bytes += made;
    if (gzip->unpacked_bytes > VP_MOST_UNPACKED_BYTES && !gzip->has_failed) {
        fail(gzip, "a gzip file may unpack to 1 GiB at most. ",
             "A larger log or trace can be read once it is unpacked");
        made = 0;
    }
    if (made || !gzip->has_failed)
        return (ssize_t)made;
    errno = VP_GZIP_ERRNO;
    return -1;
}

static int close_gzip(void *cookie)
{
    struct gzip *gzip = cookie;
    inflateEnd(&gzip->inflater);
    if (gzip->packed != stdin)
        fclose(gzip->packed);
    free(gzip);
    return 0;
}

static bool holds_gzip(FILE *stream)
{
    int first = getc(stream);
    int second = first == GZIP_FIRST_BYTE ? ungetc(getc(stream), stream) : EOF;
    clearerr(stream);
    ungetc(first, stream);
    return second == GZIP_SECOND_BYTE;
}

FILE *vp_gzip_unwrap(FILE *stream, const char *path, struct vp_model *model)
{
    if (!stream || !holds_gzip(stream))
        return stream;
    struct gzip *gzip = vp_model_allocate(sizeof *gzip);
    gzip->packed = stream;
    gzip->path = path;
    gzip->model = model;
    FILE *unpacked =
        fopencookie(gzip, "r", (cookie_io_functions_t){.read = read_unpacked, .close = close_gzip});
    if (!unpacked || inflateInit2(&gzip->inflater, GZIP_WINDOW_BITS) != Z_OK)
        vp_model_out_of_memory();
    return unpacked;
}
