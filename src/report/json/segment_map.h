/* The cache's segments at an error, in the little room that the HTML page has for them. */
#ifndef VP_REPORT_JSON_SEGMENT_MAP_H
#define VP_REPORT_JSON_SEGMENT_MAP_H

#include "analyze/model/model.h"

/* Makes a stack as the rest of the page's data has them. */
typedef json_t *vp_stack_json_fn(const void *self, const struct vp_stack *stack);

/* NULL if the segments are not known. `segment_count`, `bytes`, `free_bytes` and
 * `largest_free_bytes` are of all segments; `segments` lists the `most` with the most free space.
 * A block is [offset, bytes, index in `places`]. Where the listed segments have more than `most`,
 * small neighbours are joined as [offset, span, place of the largest, used bytes, count], which
 * leaves at most twice `most`, and one more for each segment. */
json_t *vp_segment_map_json(const struct vp_tensor_moment *moment, size_t most,
                            vp_stack_json_fn *stack_json, const void *self);

#endif
