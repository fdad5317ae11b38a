/* Counts instructions by single steps, which needs no hardware counter and repeats exactly. */
#ifndef VP_TESTS_BENCH_STEPS_H
#define VP_TESTS_BENCH_STEPS_H

/* Returns in a child. The parent prints the instructions of the child's main thread between the
 * two marks, over `divisor`, and exits as the child does. */
void steps_watch(double divisor);
void steps_mark(void);

#endif
