/* The one list of pools. The setting, the library and replay all derive theirs from it. */
#ifndef VP_BASE_POOLS_H
#define VP_BASE_POOLS_H

/* X(name, NAME). The pool defines `const struct vp_pool_ops vp_name_pool`: see pool/pool.h. */
#define VP_POOLS(X) X(cache, CACHE) X(vmm, VMM)

#define VP_POOL_MODE(name, NAME) VP_POOL_##NAME,
enum vp_pool_mode {
    VP_POOLS(VP_POOL_MODE) VP_POOL_OFF,
    VP_POOL_MODES
};

#define VP_POOL_CHOICE(name, NAME) #name "|"
#define VP_POOL_CHOICES VP_POOLS(VP_POOL_CHOICE) "off"

/* How the reason starts where the machine, and no fault, keeps the cache pool from keeping blocks.
 */
#define VP_POOL_WOULD_WAIT "releasing a block could wait for the device: "

#endif
