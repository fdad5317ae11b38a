/* Tells a leak from memory that is merely long-lived. leaks.c gives the rules. */
#ifndef VP_ANALYZE_FINDINGS_LEAKS_H
#define VP_ANALYZE_FINDINGS_LEAKS_H

#include "analyze/history/history.h"

/* Gives each call site its verdict, once. No bytes are in two leaks. */
void vp_leaks_find(struct vp_history *history);

#endif
