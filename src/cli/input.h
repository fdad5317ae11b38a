/* Reads the PATHs of a command into a model, and says what goes wrong. */
#ifndef VP_CLI_INPUT_H
#define VP_CLI_INPUT_H

#include "analyze/listener.h"

#include <getopt.h>

enum {
    VP_FLAG_RUN = 0x100,
    VP_FLAG_SYMBOLS,
    VP_FLAG_MODULE,
    VP_FIRST_OWN_FLAG
};

/* clang-format off */
#define VP_INPUT_FLAGS                                                                             \
    {"run", required_argument, NULL, VP_FLAG_RUN},                                                 \
    {"symbols", required_argument, NULL, VP_FLAG_SYMBOLS},                                         \
    {"module", required_argument, NULL, VP_FLAG_MODULE},                                           \
    {"help", no_argument, NULL, 'h'}
/* clang-format on */

/* Starts zeroed. */
struct vp_input {
    const char *run, *symbols_folder;
    struct vp_listener listener;
    struct vp_model model;
};

void vp_input_help(void);

/* Returns whether the flag was one of the above, help aside. */
bool vp_input_take_flag(struct vp_input *input, int flag);

/* With no path, the latest run. Returns whether each path gave something. */
bool vp_input_read(struct vp_input *input, char **paths, int count);

/* Whether writing `output`, which may be NULL, would destroy one of the paths. If so, it says so.
 */
bool vp_input_is_at_risk(char **paths, int count, const char *output);

/* Says the model's problems, and frees it. Call it last, so that they stay on the screen. */
void vp_input_close(struct vp_input *input);

/* VRAMPOOL_DIR, or its default. */
const char *vp_input_default_folder(void);

#endif
