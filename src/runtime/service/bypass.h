/* Libraries that call the driver without passing our hooks: those opened with RTLD_DEEPBIND or in
 * another namespace, and UCX, which patches the driver's code. These functions take the loader's
 * lock, which a fork can inherit and Python can hold while it waits. So call them only where the
 * program is calling the loader itself, at the first use of a device, and at exit. */
#ifndef VP_RUNTIME_SERVICE_BYPASS_H
#define VP_RUNTIME_SERVICE_BYPASS_H

#include <stdbool.h>

/* Before such a library is opened. It releases idle memory, and ends reuse and our fences. */
void vp_bypass_prepare(bool in_other_namespace);

/* We do not see that call return. So at this thread's next call to the loader, we look whether what
 * it loaded can reach the driver. `handle` is that of a dlsym, or NULL. */
bool vp_bypass_check_is_due(void);
void vp_bypass_check(void *handle);

/* The same for every thread. If such a library was found, it warns and marks the log, once. */
void vp_bypass_report(void);

void vp_bypass_check_ucx(void);

#endif
