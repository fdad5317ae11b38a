/* Counts instructions by single steps, which needs no hardware counter. */
#ifndef VP_TESTS_BENCH_STEPS_H
#define VP_TESTS_BENCH_STEPS_H

/* Returns in a child, and the parent exits as that does. For each batch of the child's main thread,
 * the parent prints its instructions, the locks that it took, and on x86-64 its atomic
 * instructions, each over the batch's operations. */
void steps_watch(void);

void steps_begin(void);
void steps_end(long operations);

#endif
