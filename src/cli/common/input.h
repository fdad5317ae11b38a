/* Reads the PATHs of a command into a model, and says what goes wrong. */
#ifndef VP_CLI_COMMON_INPUT_H
#define VP_CLI_COMMON_INPUT_H

#include "analyze/model/listener.h"
#include "cli/common/flags.h"

#include <limits.h>

/* Starts zeroed. */
struct vp_input {
    const char *run, *symbols_folder;
    bool skips_symbols;
    bool wants_running; /* with no path and no run, also the running processes of earlier runs */
    const char *unseen; /* set by reading: that the last `vrampool run` left no log; or NULL */
    bool last_run_is_alive; /* so that it may yet write one */
    struct vp_listener listener;
    struct vp_model model;
};

/* --run, --symbols and --module, which fill a struct vp_input. */
extern const struct vp_flag vp_input_flags[];

/* With no path, the latest run. Returns whether each path gave something. */
bool vp_input_read(struct vp_input *input, char **paths, int count);

/* Whether writing `output`, which may be NULL, would destroy one of the paths. If so, it says so.
 */
bool vp_input_is_at_risk(char **paths, int count, const char *output);

/* Says the model's problems, and frees it. Call it last, so that they stay on the screen. */
void vp_input_close(struct vp_input *input);

/* Why a folder, a log in it or a file cannot be read, as a message; empty if it can, or is absent.
 */
struct vp_unreadable_reason {
    char text[2 * PATH_MAX];
};
struct vp_unreadable_reason vp_input_why_unreadable(const char *path);

/* VRAMPOOL_DIR, or its default. */
const char *vp_input_default_folder(void);

#endif
