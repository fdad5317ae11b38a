/* Where one minor version of CPython keeps what we read: byte offsets, 0 for a field it lacks. */
#ifndef VP_STACK_PYTHON_LAYOUTS_H
#define VP_STACK_PYTHON_LAYOUTS_H

#include <stdint.h>

#define VP_PYTHON_PUBLISHED 12

struct vp_python_layout {
    uint16_t minor;
    uint16_t object_type, object_length, type_instance_size, bytes_data;
    uint16_t type_dealloc; /* only where there is no code_version */

    /* With thread_cframe, thread_frame is an offset in the struct that it points to. */
    uint16_t thread_cframe, thread_frame;

    uint16_t frame_previous, frame_code, frame_code_tag, frame_is_entry;
    /* An index in units of frame_index_scale bytes or, where that is 0, a pointer. */
    uint16_t frame_instruction, frame_index_scale;
    uint16_t frame_owner, generator_owner, first_shim_owner;

    uint16_t code_size, code_file, code_name, code_lines, code_first_line;
    uint16_t code_instructions, code_first_traceable, code_version;

    uint16_t string_length, string_state, ascii_data, compact_data;
    uint16_t state_kind_shift, state_compact, state_ascii;

    /* _Py_DebugOffsets should hold `value` at `at`. */
    struct {
        uint16_t at, value;
    } published[VP_PYTHON_PUBLISHED];
};

#endif
