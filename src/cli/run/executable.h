#ifndef VP_CLI_RUN_EXECUTABLE_H
#define VP_CLI_RUN_EXECUTABLE_H

/* Why the loader will ignore LD_PRELOAD for the program that execvp would run, such as
 * "is statically linked"; NULL if no reason is seen. */
const char *vp_executable_why_no_preload(const char *program);

#endif
