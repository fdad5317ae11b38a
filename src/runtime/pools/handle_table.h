/* The program's physical handles and mappings, on all devices. track/physical.c books the calls
 * that change them, and the cache of handles keeps some of them alive. */
#ifndef VP_RUNTIME_POOLS_HANDLE_TABLE_H
#define VP_RUNTIME_POOLS_HANDLE_TABLE_H

#include "base/lock.h"
#include "ledger/kept_handles.h"

extern struct vp_lock vp_physical_lock;
extern struct vp_handles vp_physical_handles; /* under that lock */

#endif
