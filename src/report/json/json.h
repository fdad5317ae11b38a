/* The model as JSON, for `--json` and for the HTML page. */
#ifndef VP_REPORT_JSON_JSON_H
#define VP_REPORT_JSON_JSON_H

#include "analyze/model/model.h"

/* The page gets timelines too, and each frame once, in a table that its stacks point into. */
struct vp_page_budget {
    size_t holders; /* in each list */
    int slots;      /* in each timeline */
};

/* The page's data. */
json_t *vp_model_json(const struct vp_model *model, const struct vp_page_budget *budget);

/* As vp_report_json. `add`, which may be NULL, gets each process's object before it is printed. */
typedef void vp_json_addition(void *self, const struct vp_process *process, json_t *object);
void vp_report_json_with(const struct vp_model *model, vp_json_addition *add, void *self,
                         FILE *out);

json_t *vp_holders_json(const struct vp_holders *holders);

/* Bytes by the name of their category, largest first. */
json_t *vp_categories_json(const struct vp_holders *holders);

/* Every warning that the command prints about its input. */
json_t *vp_problems_json(const struct vp_model *model);

/* Takes the value, which may be NULL. */
void vp_json_put(json_t *object, const char *key, json_t *value);

#endif
