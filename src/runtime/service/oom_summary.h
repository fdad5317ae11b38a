/* The lines on standard error about a run's out-of-memory errors. */
#ifndef VP_RUNTIME_SERVICE_OOM_SUMMARY_H
#define VP_RUNTIME_SERVICE_OOM_SUMMARY_H

/* At exit, once the files are complete. Hold no lock. `log` may be NULL, and the status -1. */
void vp_oom_say_summary(const char *log, int exit_status);

#endif
