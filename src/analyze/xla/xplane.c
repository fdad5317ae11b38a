/* A profile of JAX or TensorFlow, an XSpace. Its metadata plane has each module's HloProto, and one
 * of those is read. */
#include "analyze/model/labels.h"
#include "analyze/xla/outline.h"

#include <stdlib.h>

#define MOST_MODULES 65536
#define MOST_NAME_BYTES 200
#define MODULES_IN_A_NOTE 5
#define MODULES_IN_A_REFUSAL 50
#define BUDGET_FOR_A_MESSAGE (UINT64_C(1) << 20)

struct module {
    const char *name; /* with its id, as in "jit_step(15)" */
    struct vp_xla_bytes message;
    bool is_usable;
    int64_t temporary_bytes, all_bytes;
};

struct profile {
    const char *path;
    struct vp_model *model;
    struct vp_xla_budget budget;
    struct module *modules;
    size_t count;
    struct vp_xla_bytes name, value; /* of the event metadata that is being read */
};

static bool split(struct profile *profile, const ProtobufCMessageDescriptor *type,
                  struct vp_xla_bytes message, const struct vp_xla_part *parts)
{
    void *rest = vp_xla_split(type, message, parts, profile, &profile->budget);
    vp_xla_release(rest);
    return rest;
}

static bool take_name(void *self, struct vp_xla_bytes item)
{
    ((struct profile *)self)->name = item;
    return true;
}

static bool take_value(void *self, struct vp_xla_bytes item)
{
    ((struct profile *)self)->value = item;
    return true;
}

static bool take_stat(void *self, struct vp_xla_bytes item)
{
    static const struct vp_xla_part parts[] = {{"bytes_value", take_value}, {0}};
    return split(self, &xla__stat__descriptor, item, parts);
}

static bool take_event_metadata(void *self, struct vp_xla_bytes item)
{
    static const struct vp_xla_part parts[] = {{"name", take_name}, {"stats", take_stat}, {0}};
    struct profile *profile = self;
    profile->name = profile->value = (struct vp_xla_bytes){item.at, 0};
    if (!split(profile, &xla__event_metadata__descriptor, item, parts))
        return false;
    if (!profile->value.length)
        return true;
    profile->modules = vp_with_room(profile->modules, profile->count, sizeof *profile->modules);
    profile->modules[profile->count++] = (struct module){
        vp_model_text(profile->model, "%.*s", (int)vp_min(profile->name.length, MOST_NAME_BYTES),
                      (const char *)profile->name.at),
        .message = profile->value};
    return profile->count <= MOST_MODULES;
}

static bool take_entry(void *self, struct vp_xla_bytes item)
{
    static const struct vp_xla_part parts[] = {{"value", take_event_metadata}, {0}};
    return split(self, &xla__metadata_entry__descriptor, item, parts);
}

static bool pass_over(void *self, struct vp_xla_bytes item)
{
    (void)self, (void)item;
    return true;
}

static bool take_plane(void *self, struct vp_xla_bytes item)
{
    static const struct vp_xla_part name[] = {{"name", take_name}, {"entries", pass_over}, {0}};
    static const struct vp_xla_part entries[] = {{"name", pass_over}, {"entries", take_entry}, {0}};
    struct profile *profile = self;
    profile->name = (struct vp_xla_bytes){item.at, 0};
    return split(profile, &xla__plane__descriptor, item, name) &&
           (!memmem(profile->name.at, profile->name.length, "metadata", strlen("metadata")) ||
            split(profile, &xla__plane__descriptor, item, entries));
}

static struct vp_content content_of(const struct profile *profile, const struct module *module)
{
    return (struct vp_content){profile->path, module->message.at, module->message.length};
}

static void measure(const struct profile *profile, struct module *module)
{
    struct vp_model unheard = {0};
    struct vp_xla_outline outline;
    module->is_usable = vp_xla_outline_read(&outline, content_of(profile, module), &unheard);
    for (size_t at = 0; at < outline.allocation_count; at++) {
        const struct vp_xla_allocation *allocation = &outline.allocations[at];
        int64_t bytes = allocation->size > 0 ? allocation->size : 0;
        module->all_bytes = vp_sum(module->all_bytes, bytes);
        if (vp_xla_is_temporary(allocation))
            module->temporary_bytes = vp_sum(module->temporary_bytes, bytes);
    }
    vp_xla_outline_clear(&outline);
    vp_model_free(&unheard);
}

static int largest_first(const void *first, const void *second)
{
    const struct module *a = first, *b = second;
    if (a->is_usable != b->is_usable)
        return b->is_usable - a->is_usable;
    if (a->temporary_bytes != b->temporary_bytes)
        return a->temporary_bytes < b->temporary_bytes ? 1 : -1;
    if (a->all_bytes != b->all_bytes)
        return a->all_bytes < b->all_bytes ? 1 : -1;
    return strcmp(a->name, b->name);
}

/* A name without its id stands for the largest module of that name. */
static const struct module *choose(const struct profile *profile, const char *name)
{
    size_t length = name ? strlen(name) : 0;
    for (const struct module *module = profile->modules; module < profile->modules + profile->count;
         module++) {
        if (!name || (strncmp(module->name, name, length) == 0 &&
                      (!module->name[length] || module->name[length] == '(')))
            return module;
    }
    return NULL;
}

static const char *list_modules(const struct profile *profile, const struct module *except,
                                size_t most)
{
    const char *list = "";
    size_t listed = 0, others = profile->count - (except != NULL);
    for (const struct module *module = profile->modules; listed < vp_min(most, others); module++) {
        if (module != except)
            list = vp_model_text(
                profile->model, "%s%s%s %s", list, listed++ ? ", " : "", module->name,
                module->is_usable ? vp_label_bytes(module->temporary_bytes).text : "unknown");
    }
    return listed == others
               ? list
               : vp_model_text(profile->model, "%s, and %zu more", list, others - listed);
}

static void introduce(const struct profile *profile, const struct module *module,
                      struct vp_workload *workload)
{
    struct vp_model *model = profile->model;
    size_t unusable = 0;
    for (size_t at = 0; at < profile->count; at++)
        unusable += !profile->modules[at].is_usable;
    if (profile->count == 1)
        vp_workload_note(
            workload, vp_model_text(model, "This is %s, the profile's one module.", module->name));
    else
        vp_workload_note(
            workload,
            vp_model_text(model,
                          "This is %s, %s of the profile's %s modules. Choose another with "
                          "--module; by their temporaries, the others are %s.",
                          module->name, module == profile->modules ? "the largest" : "one",
                          vp_label_count((int64_t)profile->count).text,
                          list_modules(profile, module, MODULES_IN_A_NOTE)));
    if (unusable)
        vp_workload_note(
            workload,
            vp_model_text(model, "Modules with no readable buffer assignment: %zu.", unusable));
}

/* NULL if there is none. */
static const char *find_modules_or_fault(struct profile *profile, struct vp_content content)
{
    static const struct vp_xla_part parts[] = {{"planes", take_plane}, {0}};
    if (vp_xla_is_cut_short(content))
        return vp_model_text(profile->model, "this profile is cut short, after %s bytes",
                             vp_label_count((int64_t)content.length).text);
    if (!split(profile, &xla__space__descriptor,
               (struct vp_xla_bytes){content.bytes, content.length}, parts))
        return profile->count > MOST_MODULES ? "the profile has more than 65,536 modules, which is "
                                               "the limit"
                                             : "this profile is damaged";
    if (!profile->count)
        return "this profile holds no XLA module. Profile a call of a compiled function, with "
               "enable_hlo_proto on, or run with XLA_FLAGS=\"--xla_dump_to=DIR "
               "--xla_dump_hlo_as_proto\" and give the *after_optimizations.hlo.pb in DIR";
    for (size_t at = 0; at < profile->count; at++)
        measure(profile, &profile->modules[at]);
    qsort(profile->modules, profile->count, sizeof *profile->modules, largest_first);
    if (!choose(profile, profile->model->module))
        return vp_model_text(
            profile->model, "the profile has no module \"%s\". By their temporaries, it has %s",
            profile->model->module, list_modules(profile, NULL, MODULES_IN_A_REFUSAL));
    return NULL;
}

static struct vp_workload *read_profile(struct vp_content content, struct vp_model *model)
{
    struct profile profile = {content.path, model, .budget.left = BUDGET_FOR_A_MESSAGE};
    const char *fault = find_modules_or_fault(&profile, content);
    struct vp_workload *list = NULL;
    if (fault) {
        vp_model_add_problem(model, content.path, VP_UNKNOWN, "%s", fault);
    } else {
        const struct module *module = choose(&profile, model->module);
        list = vp_xla_format.read(content_of(&profile, module), model);
        for (struct vp_workload *workload = list; workload; workload = workload->next)
            introduce(&profile, module, workload);
    }
    free(profile.modules);
    return list;
}

const struct vp_format vp_xplane_format = {vp_xla_claims_profile, read_profile};
