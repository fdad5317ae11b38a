/* The simulated NVML. It reads the machine that the driver writes, and never starts the driver. */
#ifndef VP_SIM_NVML_LIBRARY_H
#define VP_SIM_NVML_LIBRARY_H

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#pragma GCC visibility push(default)
#include "sim/vpsim.h"

#include <nvml.h>
#pragma GCC visibility pop

#include "sim/machine.h"

/* Fixed once the first nvmlInit has succeeded. */
extern struct sim_settings sim_nvml_settings;

nvmlReturn_t sim_nvml_ready(void);
nvmlDevice_t sim_nvml_handle(int card);

/* Also checks that the library is ready, and that there is somewhere to put an answer. */
nvmlReturn_t sim_nvml_card(nvmlDevice_t handle, const void *answer, int *card);

/* Its cards are NULL while they are private to a driver that has not started. */
struct sim_machine sim_nvml_machine(void);

/* Begins the first window of every rate. */
void sim_nvml_rates_start(void);

#endif
