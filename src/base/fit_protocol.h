/* What `vrampool fit` and the processes of its job agree on. vrampool_sim/fit.py has the same
 * names.
 *
 * The command makes a private folder and names it in VPSIM_FIT. A process appends what it has to
 * say to the file that VPSIM_NOTES names, as lines of JSON. To end the job it writes a byte to the
 * folder's pipe and then waits to be killed. It must not exit, or a shell that started it would go
 * on to its next command. */
#ifndef VP_BASE_FIT_PROTOCOL_H
#define VP_BASE_FIT_PROTOCOL_H

#define VPSIM_FIT_FOLDER "VPSIM_FIT"
#define VPSIM_FIT_NOTES "VPSIM_NOTES"
#define VPSIM_FIT_STEPS "VPSIM_FIT_STEPS"

/* In the folder. */
#define VPSIM_FIT_PIPE "end"
#define VPSIM_FIT_LOGS "logs"   /* the library makes it once a process has used a GPU */
#define VPSIM_FIT_GUARD "guard" /* what the guard knows of the user's files */

#endif
