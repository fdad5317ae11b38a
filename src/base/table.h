/* uthash, told to survive a failed allocation. An item that was not added has no hh.tbl. */
#ifndef VP_BASE_TABLE_H
#define VP_BASE_TABLE_H

#include <stdint.h>

#define HASH_NONFATAL_OOM 1
/* Every key is a uint64_t. */
#define HASH_FUNCTION(key, length, hash)                                                           \
    ((hash) = (unsigned)((*(const uint64_t *)(key) ^ *(const uint64_t *)(key) >> 21) *             \
                             UINT64_C(0x9e3779b97f4a7c15) >>                                       \
                         32))
#include <uthash.h>
#include <utlist.h>

#endif
