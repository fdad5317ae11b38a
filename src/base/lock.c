#include "base/lock.h"

VP_THREAD_LOCAL volatile unsigned vp_locks_held;
