/* For what only the vmm pool can do: giving peers access, and moving its pages to the host. */
#ifndef VP_POOL_VMM_POOL_H
#define VP_POOL_VMM_POOL_H

#include "pool/vmm.h"

/* NULL for any other pool, and for none. */
struct vp_vmm *vp_vmm_of(struct vp_pool *pool);

#endif
