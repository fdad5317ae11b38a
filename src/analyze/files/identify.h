/* Sorts files by what they say they are, because others may have renamed or copied them. */
#ifndef VP_ANALYZE_FILES_IDENTIFY_H
#define VP_ANALYZE_FILES_IDENTIFY_H

#include "analyze/files/file_set.h"

/* Reads each member's start record. Then the files of one process are one file set whatever their
 * stems, they lie in the order in which they were written, and older copies are left out. */
void vp_members_identify(struct vp_members *members);

#endif
