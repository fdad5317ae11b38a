/* What the environment asks of the simulator. The driver and NVML each read it once. */
#ifndef VP_SIM_SETTINGS_H
#define VP_SIM_SETTINGS_H

#include "sim/models.h"

#include <limits.h>

#define SIM_MOST_CARDS 16
#define SIM_UUID_BYTES 16

struct sim_settings {
    struct vpsim_model model;
    int cards;
    int driver_version;
    char machine[PATH_MAX - NAME_MAX - 1]; /* an absolute path; empty when the cards are private */
    bool nvml, vmm, pools, one_connection;
    int pid_offset;
    uint64_t context_bytes, code_bytes;
    int64_t listing_ns;
};

/* False after a message for each bad value, which keeps its default. */
bool sim_settings_read(struct sim_settings *out);

/* A whole decimal number within the bounds. */
bool sim_parse_int(const char *text, int least, int most, int *out);

/* One line on standard error. */
void sim_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A card is numbered as NVML numbers it, whatever CUDA_VISIBLE_DEVICES says. */
void sim_card_uuid(int card, unsigned char out[SIM_UUID_BYTES]);
int sim_card_bus(int card);

struct sim_card_label {
    char text[48];
};
struct sim_card_label sim_card_uuid_text(int card);

#endif
