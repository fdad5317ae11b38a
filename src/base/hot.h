/* Hints for the paths that run for every allocation and launch. The library is optimized whole, so
 * they reach across files. */
#ifndef VP_BASE_HOT_H
#define VP_BASE_HOT_H

/* All that it calls is built into it, but for what is marked rare. */
#define VP_HOT __attribute__((flatten))
#define VP_RARE __attribute__((noinline, cold))
#define VP_APART __attribute__((noinline))

#define VP_LIKELY(condition) __builtin_expect(!!(condition), 1)

#endif
