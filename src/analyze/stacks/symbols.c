#include "analyze/stacks/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <libiberty/demangle.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <utlist.h>

#define MOST_NAME_BYTES 300
#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

struct function {
    uint64_t start, size;
    const char *name;
};

struct file {
    const char *path, *build_id; /* the model's, so equal ones are the same */
    Dwfl *session;
    Dwfl_Module *module; /* NULL if no usable copy was found */
    size_t function_count;
    struct function *functions; /* by address: libdw's own lookup walks the whole table */
    struct file *next;
};

struct vp_symbols {
    const char *folder;
    char *debug_path;
    Dwfl_Callbacks callbacks;
    struct file *files;
};

struct vp_symbols *vp_symbols_open(const char *folder)
{
    struct vp_symbols *symbols = vp_model_allocate(sizeof *symbols);
    char debug_path[PATH_MAX + 64], *absolute = folder ? realpath(folder, NULL) : NULL;
    snprintf(debug_path, sizeof debug_path, ":.debug:" SYSTEM_DEBUG_FOLDER ":%s",
             absolute ? absolute : "");
    free(absolute);
    unsetenv("DEBUGINFOD_URLS"); /* or libdw would ask those servers, and wait for them */
    symbols->folder = folder;
    symbols->debug_path = vp_model_copy(debug_path);
    symbols->callbacks = (Dwfl_Callbacks){dwfl_build_id_find_elf, dwfl_standard_find_debuginfo,
                                          dwfl_offline_section_address, &symbols->debug_path};
    return symbols;
}

void vp_symbols_close(struct vp_symbols *symbols)
{
    struct file *file, *next;
    LL_FOREACH_SAFE (symbols->files, file, next) {
        dwfl_end(file->session);
        free(file->functions);
        free(file);
    }
    free(symbols->debug_path);
    free(symbols);
}

static bool has_build_id(Dwfl_Module *module, const char *wanted)
{
    const unsigned char *bytes;
    GElf_Addr place;
    char text[3];
    int length = dwfl_module_build_id(module, &bytes, &place);
    if (!*wanted)
        return length <= 0;
    for (int at = 0; at < length && *wanted; at++, wanted += 2) {
        snprintf(text, sizeof text, "%02x", bytes[at]);
        if (strncmp(text, wanted, 2) != 0)
            return false;
    }
    return !*wanted;
}

/* Returns whether there is a file at that path, usable or not. */
static bool try_path(struct vp_symbols *symbols, struct file *file, const char *path)
{
    struct stat status;
    if (file->module || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    Dwfl *session = dwfl_begin(&symbols->callbacks);
    Dwfl_Module *module = session ? dwfl_report_elf(session, path, path, -1, 0, true) : NULL;
    if (module && dwfl_report_end(session, NULL, NULL) == 0 &&
        has_build_id(module, file->build_id)) {
        file->session = session;
        file->module = module;
    } else {
        dwfl_end(session);
    }
    return true;
}

static int by_start(const void *first, const void *second)
{
    const struct function *a = first, *b = second;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
                                : strcmp(a->name, b->name);
}

static void list_functions(struct file *file)
{
    int count = dwfl_module_getsymtab(file->module);
    file->functions = vp_model_allocate((count > 0 ? (size_t)count : 1) * sizeof *file->functions);
    for (int index = 1; index < count; index++) {
        GElf_Sym symbol;
        GElf_Addr start;
        const char *name =
            dwfl_module_getsym_info(file->module, index, &symbol, &start, NULL, NULL, NULL);
        if (name && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size)
            file->functions[file->function_count++] =
                (struct function){start, symbol.st_size, name};
    }
    qsort(file->functions, file->function_count, sizeof *file->functions, by_start);
}

static struct file *load(struct vp_model *model, const char *path, const char *build_id)
{
    struct vp_symbols *symbols = model->symbols;
    struct file *file;
    LL_FOREACH (symbols->files, file) {
        if (file->path == path && file->build_id == build_id)
            return file;
    }
    file = vp_model_allocate(sizeof *file);
    *file = (struct file){.path = path, .build_id = build_id};
    LL_PREPEND(symbols->files, file);

    const char *folder = symbols->folder;
    if (folder) {
        try_path(symbols, file, vp_model_text(model, "%s/%s", folder, basename(path)));
        try_path(symbols, file, vp_model_text(model, "%s/%s", folder, path));
    }
    bool exists = try_path(symbols, file, path);
    const char *const debug_folders[] = {SYSTEM_DEBUG_FOLDER, folder};
    for (int at = 0; at < 2 && debug_folders[at] && *build_id; at++)
        try_path(symbols, file,
                 vp_model_text(model, "%s/.build-id/%.2s/%s.debug", debug_folders[at], build_id,
                               build_id + 2));
    if (file->module)
        list_functions(file);
    else if (*path == '/')
        vp_model_add_problem(
            model, path, VP_UNKNOWN,
            "%s, so its frames are shown as offsets. Put build %s in a folder, and "
            "name that with --symbols",
            exists ? "is not the build that ran" : "is not on this machine",
            *build_id ? build_id : "(no ID)");
    return file;
}

static const char *symbol_at(const struct file *file, uint64_t address)
{
    size_t low = 0, high = file->function_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (file->functions[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct function *before = low ? &file->functions[low - 1] : NULL;
    return before && address - before->start < before->size ? before->name : NULL;
}

/* Template arguments can run to pages. Operators with angles in their names are left alone. */
static void drop_template_arguments(char *name)
{
    char *out = name;
    int depth = 0;
    if (strstr(name, "operator<") || strstr(name, "operator>") || strstr(name, "->"))
        return;
    for (const char *in = name; *in; in++) {
        depth -= *in == '>' && depth;
        if (!depth)
            *out++ = *in;
        depth += *in == '<';
    }
    *out = '\0';
}

/* Without parameters, versions and the compiler's suffixes, such as .cold. */
static const char *readable(struct vp_model *model, const char *name)
{
    const char *bare = vp_model_text(model, "%.*s", (int)strcspn(name, ".@"), name);
    char *demangled = cplus_demangle(bare, DMGL_AUTO | DMGL_ANSI);
    if (demangled)
        drop_template_arguments(demangled);
    name = demangled ? demangled : bare;
    name = vp_model_text(model, "%.*s%s", MOST_NAME_BYTES, name,
                         strlen(name) > MOST_NAME_BYTES ? "..." : "");
    free(demangled);
    return name;
}

/* Not by libdw's table of addresses, which clang does not write. */
static Dwarf_Die *unit_at(Dwfl_Module *module, uint64_t *address)
{
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = dwfl_module_addrdie(module, *address, &bias);
    if (!unit || dwarf_haspc(unit, *address - bias) <= 0) {
        unit = NULL;
        do
            unit = dwfl_module_nextcu(module, unit, &bias);
        while (unit && dwarf_haspc(unit, *address - bias) <= 0);
    }
    *address -= bias;
    return unit;
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(entry, name, &attribute), &number);
    return number;
}

static const char *name_of(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_linkage_name, &attribute));
    return name ? name : dwarf_diename(entry);
}

/* Fills in files and lines, and the names of all places but the last, whose index it returns. */
static size_t find_lines(Dwarf_Die *unit, uint64_t address, struct vp_source_place *places)
{
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    Dwarf_Die *innermost = NULL, *scopes = NULL;
    Dwarf_Files *files = NULL;
    size_t last = 0;
    places[0].file = dwarf_linesrc(line, NULL, NULL);
    dwarf_lineno(line, &places[0].line);
    dwarf_getsrcfiles(unit, &files, NULL);
    int depth = dwarf_getscopes(unit, address, &innermost) > 0
                    ? dwarf_getscopes_die(innermost, &scopes)
                    : 0;
    for (int at = 0; at < depth; at++) {
        if (dwarf_tag(&scopes[at]) != DW_TAG_inlined_subroutine || !name_of(&scopes[at]))
            continue;
        places[last].function = name_of(&scopes[at]);
        last += last + 1 < VP_MOST_INLINED;
        places[last].file =
            dwarf_filesrc(files, number_of(&scopes[at], DW_AT_call_file), NULL, NULL);
        places[last].line = (int)number_of(&scopes[at], DW_AT_call_line);
    }
    free(innermost);
    free(scopes);
    return last;
}

size_t vp_symbols_find(struct vp_model *model, const char *path, const char *build_id,
                       uint64_t address, struct vp_source_place places[static VP_MOST_INLINED])
{
    struct file *file = model->symbols ? load(model, path, build_id) : NULL;
    uint64_t call = address - 1;
    const char *symbol = file ? symbol_at(file, call) : NULL;
    if (!symbol)
        return 0;
    memset(places, 0, VP_MOST_INLINED * sizeof *places);
    Dwarf_Die *unit = unit_at(file->module, &call);
    size_t last = unit ? find_lines(unit, call, places) : 0;
    places[last].function = symbol;
    for (size_t at = 0; at <= last; at++) {
        places[at].function = readable(model, places[at].function);
        if (places[at].file)
            places[at].file = vp_model_text(model, "%s", basename(places[at].file));
    }
    return last + 1;
}
