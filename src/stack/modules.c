#include "stack/modules.h"

#include "base/lock.h"
#include "base/message.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

struct record {
    struct vp_module module;
    struct record *next;
    uintptr_t bias;
    char path[];
};

static struct vp_lock records_lock = VP_LOCK_INIT(VP_RANK_STACKS);
static struct record *records;

static uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

static void find_build_id(const Elf64_Phdr *segment, struct vp_image *image)
{
    struct vp_host_range span =
        vp_maps_readable_from(image->maps, image->code, image->bias + segment->p_vaddr);
    if (segment->p_filesz > span.end - span.start)
        return;
    const char *notes = (const char *)span.start;
    uint64_t alignment = segment->p_align == 8 ? 8 : 4;
    for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= segment->p_filesz;) {
        Elf64_Nhdr note;
        memcpy(&note, notes + at, sizeof note);
        uint64_t name = at + sizeof note, body = round_up(name + note.n_namesz, alignment);
        if (body + note.n_descsz > segment->p_filesz)
            return;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(notes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
            image->build_id_bytes =
                note.n_descsz < sizeof image->build_id ? note.n_descsz : sizeof image->build_id;
            memcpy(image->build_id, notes + body, image->build_id_bytes);
            return;
        }
        at = round_up(body + note.n_descsz, alignment);
    }
}

/* From the code's own segment, since lld maps a small file's first page several times. */
static bool find_bias(const Elf64_Phdr *segments, size_t count, uintptr_t address,
                      struct vp_image *image)
{
    uint64_t offset = address - image->code->span.start + image->code->offset;
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        uint64_t inside = offset - segment->p_offset;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && inside < segment->p_filesz) {
            image->bias = address - inside - segment->p_vaddr;
            return true;
        }
    }
    return false;
}

bool vp_image_find(const struct vp_maps *maps, const struct vp_host_mapping *code,
                   uintptr_t address, struct vp_image *image)
{
    const Elf64_Ehdr *header = vp_maps_file_bytes(maps, code, 0, sizeof *header);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_phentsize != sizeof(Elf64_Phdr) ||
        header->e_phoff % _Alignof(Elf64_Phdr))
        return false;
    size_t count = header->e_phnum;
    const Elf64_Phdr *segments =
        vp_maps_file_bytes(maps, code, header->e_phoff, count * sizeof *segments);
    *image = (struct vp_image){.maps = maps, .code = code};
    if (!segments || !find_bias(segments, count, address, image))
        return false;

    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        uintptr_t start = image->bias + segment->p_vaddr;
        if (segment->p_type == PT_GNU_EH_FRAME)
            image->frame_index = start;
        else if (segment->p_type == PT_NOTE && !image->build_id_bytes)
            find_build_id(segment, image);
        else if (segment->p_type == PT_LOAD && (uintptr_t)&records - start < segment->p_memsz)
            image->is_ours = true;
    }
    return true;
}

static bool describes(const struct record *record, const struct vp_image *image)
{
    return record->bias == image->bias && record->module.build_id_bytes == image->build_id_bytes &&
           memcmp(record->module.build_id, image->build_id, image->build_id_bytes) == 0 &&
           strcmp(record->path, image->code->path) == 0;
}

struct vp_module *vp_module_intern(const struct vp_image *image)
{
    /* Made before the lock is taken, because the host's malloc may call the loader. */
    size_t path_bytes = strlen(image->code->path) + 1;
    struct record *fresh = malloc(sizeof *fresh + path_bytes);
    if (!fresh) {
        vp_warn_no_memory();
        return NULL;
    }
    memcpy(fresh->path, image->code->path, path_bytes);
    fresh->module =
        (struct vp_module){.path = fresh->path, .build_id_bytes = image->build_id_bytes};
    memcpy(fresh->module.build_id, image->build_id, image->build_id_bytes);
    fresh->bias = image->bias;

    vp_lock(&records_lock);
    struct record *record = records;
    while (record && !describes(record, image))
        record = record->next;
    if (!record) {
        fresh->next = records;
        records = record = fresh;
        fresh = NULL;
    }
    vp_unlock(&records_lock);
    free(fresh);
    return &record->module;
}
