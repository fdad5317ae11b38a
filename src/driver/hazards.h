/* Which of the driver's functions a pool cannot afford to miss, judged by name, since they may be
 * newer than this library. */
#ifndef VP_DRIVER_HAZARDS_H
#define VP_DRIVER_HAZARDS_H

#include <stdbool.h>

/* Whether a function of this name, with or without suffixes, could free or export memory, begin or
 * end a capture, or submit work. */
bool vp_hazard_by_name(const char *name);

/* Whether an export that we do not hook is such a function, and not one of the old 32-bit ABI. */
bool vp_hazard_if_unhooked(const char *exported_name);

#endif
