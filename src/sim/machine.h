/* The cards, as all processes see them: the memory in use and the traffic so far.
 *
 * Nothing relies on a process to tidy up. One of its threads holds its slot's robust mutex, which
 * the kernel gives up at exit or exec. Shared memory is a file that each user holds a flock on,
 * through a descriptor or a mapping; it is in use until no such lock is left. */
#ifndef VP_SIM_MACHINE_H
#define VP_SIM_MACHINE_H

#include "sim/settings.h"

#include <pthread.h>
#include <stdatomic.h>

#define SIM_MOST_PROCESSES 256

enum sim_counter {
    SIM_KERNEL_NS, /* during which at least one kernel ran */
    SIM_DRAM_BYTES,
    SIM_PCIE_TX, /* bytes; TX leaves the card */
    SIM_PCIE_RX,
    SIM_NVLINK_TX,
    SIM_NVLINK_RX,
    SIM_COUNTERS
};

struct sim_process {
    pthread_mutex_t alive;
    int pid; /* 0 in a free slot */
    uint32_t contexts[SIM_MOST_CARDS];
    uint64_t used_bytes[SIM_MOST_CARDS]; /* without shared memory */
};

struct sim_cards {
    uint64_t format;
    pthread_mutex_t lock; /* for all but the counters */
    _Atomic uint64_t counters[SIM_MOST_CARDS][SIM_COUNTERS];
    uint64_t shared_bytes[SIM_MOST_CARDS];
    uint64_t last_share;
    int slots_used;
    struct sim_process processes[SIM_MOST_PROCESSES];
};

struct sim_machine {
    struct sim_cards *cards;
    const char *folder; /* NULL when the cards are private */
};

/* Identifies a file of shared memory. */
struct sim_share_name {
    uint64_t number;
    uint64_t bytes; /* charged to the card */
    int64_t card;   /* -1 for the host */
};

/* Makes the folder if it is missing; "" gives private cards. False after a message. */
bool sim_machine_open(const char *folder, struct sim_machine *out);

/* The calling thread must live as long as the process. NULL after a message. */
struct sim_process *sim_machine_join(struct sim_machine *machine);

/* Taking the lock also empties the slots of processes that have ended. */
void sim_machine_lock(struct sim_machine *machine);
void sim_machine_unlock(struct sim_machine *machine);

/* With the lock held. A sweep deletes the shared memory that nobody holds. */
uint64_t sim_machine_used(const struct sim_machine *machine, int card);
void sim_machine_sweep(struct sim_machine *machine);

/* With the lock held: a descriptor that holds the file, or -1. */
int sim_machine_open_share(const struct sim_machine *machine, struct sim_share_name name,
                           int flags);

/* As ftruncate, but a file-size limit raises no signal. */
bool sim_file_resize(int file, uint64_t bytes);

/* Exported by the driver, for NVML to find private cards by. NULL before cuInit. */
struct sim_cards *vpsim_cards(void);

#endif
