/* Boils .eh_frame down to what finds a frame's caller. */
#ifndef VP_STACK_CFI_H
#define VP_STACK_CFI_H

#include "stack/modules.h"

/* The CFA is the caller's stack pointer. */
enum vp_cfa_source {
    VP_CFA_UNKNOWN, /* the walk stops */
    VP_CFA_FROM_SP,
    VP_CFA_FROM_FP,
    VP_CFA_SAVED_NEAR_FP, /* GCC's realigned frames */
};

/* Where the caller's value of a register is. */
enum vp_saved {
    VP_SAVED_IN_PLACE,
    VP_SAVED_NEAR_CFA,
    VP_SAVED_NEAR_FP,
    VP_SAVED_NOWHERE,
};

struct vp_unwind_rule {
    int32_t cfa_offset, fp_offset;
    int32_t return_offset; /* from the CFA */
    uint8_t cfa_source;    /* enum vp_cfa_source */
    uint8_t fp_saved;      /* enum vp_saved */
};

/* The rule in force at `address`. All zeros for a signal frame, the outermost frame and anything
 * not understood. */
struct vp_unwind_rule vp_cfi_rule(const struct vp_image *image, uintptr_t address);

/* Whether the call at `address` lies in a C++ try block with a clause for this very type, which is
 * named as in its type_info. */
bool vp_cfi_catches(const struct vp_image *image, uintptr_t address, const char *type);

#endif
