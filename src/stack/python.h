/* The calling thread's Python frames, read without the GIL and without linking libpython. */
#ifndef VP_STACK_PYTHON_H
#define VP_STACK_PYTHON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VP_MOST_PYTHON_TEXT 1024

/* Made once and never freed. `note` is the caller's, and starts as 0. */
struct vp_python_frame {
    const char *file, *function; /* UTF-8, at most VP_MOST_PYTHON_TEXT bytes each */
    uint32_t line;               /* 0 if unknown */
    bool is_entry; /* the outermost frame that one call of _PyEval_EvalFrameDefault runs */
    uint64_t note;
};

/* Looks for an interpreter that we know. Call it once; it calls the loader. Returns NULL, or why
 * the process's Python cannot be read. */
const char *vp_python_start(void);

bool vp_python_is_found(void);

/* Each is a vp_python_frame, innermost first. Returns how many: 0 before vp_python_start has found
 * one. Hold no lock. */
size_t vp_python_capture(void **frames, size_t most);

/* These look at so many frames, from the innermost. The first gives the code object of the first
 * frame that is wanted, or NULL. The second tells whether any of them runs that object. */
const void *vp_python_find_code(bool (*is_wanted)(const struct vp_python_frame *), size_t most);
bool vp_python_runs(const void *code, size_t most);

/* Adds to the fingerprint all that such a capture depends on, and gives the count that it should
 * have. Returns 0 where only a capture can tell one stack from another. */
uint64_t vp_python_fingerprint(uint64_t fingerprint, size_t most, size_t *count);

#endif
