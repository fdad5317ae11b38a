/* Reads one request from the control socket, and carries it out. */
#ifndef VP_RUNTIME_SERVICE_CONTROL_REQUEST_H
#define VP_RUNTIME_SERVICE_CONTROL_REQUEST_H

#include "base/text.h"

/* The request is any bytes, and is overwritten. Returns the answer's status word. */
const char *vp_control_perform(char *request, size_t length, struct vp_text *report);

#endif
