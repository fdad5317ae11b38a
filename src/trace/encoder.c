#include "trace/encoder.h"

#include "stack/native.h"
#include "stack/python.h"

void vp_encode_bytes(struct vp_encoder *encoder, const void *bytes, size_t length)
{
    vp_encode(encoder, length);
    memcpy(encoder->body + encoder->length, bytes, length);
    encoder->length += length;
}

static void encode_text(struct vp_encoder *encoder, const char *text, size_t most)
{
    vp_encode_bytes(encoder, text, strnlen(text, most));
}

/* A note holds an id, and above it the epoch in which it was last defined. */
static bool is_defined(const struct vp_encoder *encoder, uint64_t note)
{
    return note >> 32 == encoder->epoch;
}

static void begin(struct vp_encoder *encoder, uint64_t *note)
{
    if (!*note)
        *note = ++encoder->last_id;
    vp_encode(encoder, (uint32_t)*note);
}

static bool end(struct vp_encoder *encoder, enum vp_record_type type, uint64_t *note)
{
    if (!vp_encoder_put(encoder, type))
        return false;
    *note = (uint32_t)*note | (uint64_t)encoder->epoch << 32;
    return true;
}

static bool define_module(struct vp_encoder *encoder, struct vp_module *module)
{
    if (!module || is_defined(encoder, module->note))
        return true;
    begin(encoder, &module->note);
    encode_text(encoder, module->path, PATH_MAX);
    vp_encode_bytes(encoder, module->build_id, module->build_id_bytes);
    return end(encoder, VP_RECORD_MODULE, &module->note);
}

static bool define_native(struct vp_encoder *encoder, struct vp_native_frame *frame)
{
    if (is_defined(encoder, frame->note))
        return true;
    if (!define_module(encoder, frame->module))
        return false;
    begin(encoder, &frame->note);
    vp_encode(encoder, frame->module ? (uint32_t)frame->module->note : 0);
    vp_encode(encoder, frame->address);
    return end(encoder, VP_RECORD_NATIVE_FRAME, &frame->note);
}

static bool define_python(struct vp_encoder *encoder, struct vp_python_frame *frame)
{
    if (is_defined(encoder, frame->note))
        return true;
    begin(encoder, &frame->note);
    encode_text(encoder, frame->file, VP_MOST_PYTHON_TEXT);
    encode_text(encoder, frame->function, VP_MOST_PYTHON_TEXT);
    vp_encode(encoder, frame->line);
    vp_encode(encoder, frame->is_entry);
    return end(encoder, VP_RECORD_PYTHON_FRAME, &frame->note);
}

VP_RARE static uint32_t define_site(struct vp_encoder *encoder, struct vp_site *site,
                                    bool with_frames)
{
    size_t count = with_frames ? site->native_count + site->python_count : 0;
    for (size_t at = 0; at < count; at++) {
        if (!(at < site->native_count ? define_native(encoder, site->frames[at])
                                      : define_python(encoder, site->frames[at])))
            return 0;
    }
    begin(encoder, &site->note);
    vp_encode(encoder, (uint64_t)site->device);
    vp_encode(encoder, site->kind);
    vp_encode(encoder, count);
    for (size_t at = 0; at < count; at++) {
        const struct vp_native_frame *native = site->frames[at];
        const struct vp_python_frame *python = site->frames[at];
        vp_encode(encoder, (uint32_t)(at < site->native_count ? native->note : python->note));
    }
    return end(encoder, VP_RECORD_SITE, &site->note) ? (uint32_t)site->note : 0;
}

uint32_t vp_encoder_define(struct vp_encoder *encoder, struct vp_site *site, bool with_frames)
{
    return is_defined(encoder, site->note) ? (uint32_t)site->note
                                           : define_site(encoder, site, with_frames);
}
