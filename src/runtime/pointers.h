/* Makes a pooled block look, to the program's questions, as it would without the pool. */
#ifndef VP_RUNTIME_POINTERS_H
#define VP_RUNTIME_POINTERS_H

#include "driver/driver.h"

struct vp_pointer {
    CUdeviceptr ask; /* the address to put to the driver */
    size_t size;     /* as the program asked; 0 if the driver's own answer is right */
};

/* A block escapes when the driver, or another process, attaches something to it that only a real
 * free undoes. It is then never reused. */
struct vp_pointer vp_pointer_look(CUdeviceptr address, bool escapes);

/* Whether a range starts in an idle block, or reaches the slack of a lent one. The driver's own
 * rounding is allowed for, since it is not known whether the driver refuses that part. */
bool vp_range_is_pools(CUdeviceptr address, uint64_t bytes);

bool vp_attribute_escapes(CUpointer_attribute attribute);

/* Corrects the driver's answer. */
void vp_pointer_amend(struct vp_pointer pointer, CUpointer_attribute attribute, void *answer);

#endif
