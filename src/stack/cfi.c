#include "stack/cfi.h"

#include <string.h>

/* DWARF's register numbers. */
#if defined(__x86_64__)
enum {
    REGISTER_FP = 6,
    REGISTER_SP = 7
};
#elif defined(__aarch64__)
enum {
    REGISTER_FP = 29,
    REGISTER_SP = 31
};
#else
#error "no unwinder for this processor"
#endif

enum {
    DW_EH_PE_absptr = 0x00,
    DW_EH_PE_uleb128 = 0x01,
    DW_EH_PE_udata2 = 0x02,
    DW_EH_PE_udata4 = 0x03,
    DW_EH_PE_udata8 = 0x04,
    DW_EH_PE_sleb128 = 0x09,
    DW_EH_PE_sdata2 = 0x0a,
    DW_EH_PE_sdata4 = 0x0b,
    DW_EH_PE_sdata8 = 0x0c,
    DW_EH_PE_pcrel = 0x10,
    DW_EH_PE_datarel = 0x30,
    DW_EH_PE_indirect = 0x80,
    DW_EH_PE_omit = 0xff,
    FORMAT_BITS = 0x0f,
};

enum {
    DW_CFA_nop = 0x00,
    DW_CFA_advance_loc1 = 0x02,
    DW_CFA_advance_loc2 = 0x03,
    DW_CFA_advance_loc4 = 0x04,
    DW_CFA_offset_extended = 0x05,
    DW_CFA_restore_extended = 0x06,
    DW_CFA_undefined = 0x07,
    DW_CFA_same_value = 0x08,
    DW_CFA_register = 0x09,
    DW_CFA_remember_state = 0x0a,
    DW_CFA_restore_state = 0x0b,
    DW_CFA_def_cfa = 0x0c,
    DW_CFA_def_cfa_register = 0x0d,
    DW_CFA_def_cfa_offset = 0x0e,
    DW_CFA_def_cfa_expression = 0x0f,
    DW_CFA_expression = 0x10,
    DW_CFA_offset_extended_sf = 0x11,
    DW_CFA_def_cfa_sf = 0x12,
    DW_CFA_def_cfa_offset_sf = 0x13,
    DW_CFA_val_offset = 0x14,
    DW_CFA_val_offset_sf = 0x15,
    DW_CFA_val_expression = 0x16,
    DW_CFA_AARCH64_negate_ra_state = 0x2d,
    DW_CFA_GNU_args_size = 0x2e,
    /* These three have an operand in their low bits. */
    DW_CFA_advance_loc = 0x40,
    DW_CFA_offset = 0x80,
    DW_CFA_restore = 0xc0,
    OPERAND_BITS = 0x3f,
};

enum {
    DW_OP_deref = 0x06,
    DW_OP_breg0 = 0x70
};

#define MOST_REMEMBERED_ROWS 8
#define MOST_CLAUSES 32

/* A read past the end gives 0 and sets `failed`, so callers check once. Signed values are kept in
 * unsigned types, where a bad file cannot cause an overflow. */
struct cursor {
    uintptr_t at, end;
    bool failed;
};

struct cie {
    uint64_t code_alignment, data_alignment, return_register;
    unsigned address_encoding, handlers_encoding;
    bool has_augmentation_data, has_handlers;
    struct cursor instructions;
};

struct place {
    enum vp_saved saved;
    uint64_t offset;
};

struct row {
    enum vp_cfa_source cfa_source;
    uint64_t cfa_offset;
    struct place fp, sp, return_address;
};

struct machine {
    struct cie cie;
    uintptr_t location, function;
    uintptr_t handlers; /* the function's table of exception handlers, or 0 */
    struct row row, initial, remembered[MOST_REMEMBERED_ROWS];
    size_t remembered_count;
};

static struct cursor cursor_at(const struct vp_image *image, uintptr_t address)
{
    struct vp_host_range span = vp_maps_readable_from(image->maps, image->code, address);
    return (struct cursor){.at = span.start, .end = span.end};
}

static struct cursor take_block(struct cursor *from, uint64_t bytes)
{
    if (from->failed || bytes > from->end - from->at) {
        from->failed = true;
        return (struct cursor){.failed = true};
    }
    from->at += bytes;
    return (struct cursor){.at = from->at - bytes, .end = from->at};
}

static uint64_t take_fixed(struct cursor *from, size_t bytes)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fills the low bytes");
    uint64_t value = 0;
    struct cursor block = take_block(from, bytes);
    if (!block.failed)
        memcpy(&value, (const void *)block.at, bytes);
    return value;
}

static uint64_t take_leb(struct cursor *from, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64;) {
        uint64_t byte = take_fixed(from, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
        if (!(byte & 0x80))
            return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
    }
    from->failed = true;
    return 0;
}

static uint64_t take_uleb(struct cursor *from)
{
    return take_leb(from, false);
}

static uint64_t take_sleb(struct cursor *from)
{
    return take_leb(from, true);
}

static uint64_t take_value(struct cursor *from, unsigned encoding)
{
    switch (encoding & FORMAT_BITS) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return take_fixed(from, 8);
    case DW_EH_PE_udata4:
        return take_fixed(from, 4);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)take_fixed(from, 4);
    case DW_EH_PE_udata2:
        return take_fixed(from, 2);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)take_fixed(from, 2);
    case DW_EH_PE_uleb128:
        return take_uleb(from);
    case DW_EH_PE_sleb128:
        return take_sleb(from);
    default:
        from->failed = true;
        return 0;
    }
}

static uintptr_t take_address(struct cursor *from, unsigned encoding)
{
    unsigned relative_to = encoding & ~(unsigned)FORMAT_BITS;
    if (relative_to != DW_EH_PE_absptr && relative_to != DW_EH_PE_pcrel)
        from->failed = true;
    uintptr_t base = relative_to == DW_EH_PE_pcrel ? from->at : 0;
    return base + take_value(from, encoding);
}

/* The same where a stored 0 means none. It is 0 after a failure too. */
static uintptr_t take_pointer(struct cursor *from, unsigned encoding)
{
    struct cursor again = *from;
    uintptr_t address = take_address(from, encoding);
    return !from->failed && take_value(&again, encoding) ? address : 0;
}

/* The last FDE that starts at or before the address, or 0. */
static uintptr_t find_fde(const struct vp_image *image, uintptr_t address)
{
    struct cursor header = cursor_at(image, image->frame_index);
    uint64_t version = take_fixed(&header, 1);
    unsigned section_encoding = take_fixed(&header, 1);
    unsigned count_encoding = take_fixed(&header, 1);
    unsigned table_encoding = take_fixed(&header, 1);
    take_value(&header, section_encoding);
    uint64_t count = take_value(&header, count_encoding);

    int32_t entry[2]; /* the function and its FDE, from the header */
    if (header.failed || version != 1 || table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        count > (header.end - header.at) / sizeof entry)
        return 0;
    uintptr_t fde = 0;
    for (uint64_t low = 0, high = count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        memcpy(entry, (const void *)(header.at + middle * sizeof entry), sizeof entry);
        if (image->frame_index + (uintptr_t)entry[0] <= address) {
            fde = image->frame_index + (uintptr_t)entry[1];
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return fde;
}

static struct cursor record_at(const struct vp_image *image, uintptr_t address)
{
    struct cursor rest = cursor_at(image, address);
    uint64_t length = take_fixed(&rest, 4);
    rest.failed |= length == UINT32_MAX; /* the 64-bit format */
    return take_block(&rest, length);
}

static bool read_augmentation(struct cursor letters, struct cursor data, struct cie *cie)
{
    for (uint64_t letter; (letter = take_fixed(&letters, 1));) {
        cie->has_handlers |= letter == 'L';
        if (letter == 'R')
            cie->address_encoding = take_fixed(&data, 1);
        else if (letter == 'P')
            take_value(&data, take_fixed(&data, 1));
        else if (letter == 'L')
            cie->handlers_encoding = take_fixed(&data, 1);
        else if (letter != 'B' && letter != 'G') /* AArch64's marks; 'S' is a signal frame */
            return false;
    }
    return !data.failed;
}

static bool read_cie(struct cursor record, struct cie *cie)
{
    uint64_t id = take_fixed(&record, 4), version = take_fixed(&record, 1);
    if (id != 0 || (version != 1 && version != 3))
        return false;
    struct cursor letters = record;
    while (take_fixed(&record, 1))
        continue;
    cie->code_alignment = take_uleb(&record);
    cie->data_alignment = take_sleb(&record);
    cie->return_register = version == 1 ? take_fixed(&record, 1) : take_uleb(&record);

    uint64_t first_letter = take_fixed(&letters, 1);
    cie->has_augmentation_data = first_letter == 'z';
    if (first_letter && (!cie->has_augmentation_data ||
                         !read_augmentation(letters, take_block(&record, take_uleb(&record)), cie)))
        return false;
    cie->instructions = record;
    return !record.failed;
}

/* NULL for the registers that a walk does not need. */
static struct place *place_of(const struct cie *cie, struct row *row, uint64_t number)
{
    if (number == cie->return_register)
        return &row->return_address;
    if (number == REGISTER_FP)
        return &row->fp;
    return number == REGISTER_SP ? &row->sp : NULL;
}

static void save(struct machine *machine, uint64_t number, enum vp_saved saved, uint64_t offset)
{
    struct place *place = place_of(&machine->cie, &machine->row, number);
    if (place)
        *place = (struct place){saved, offset};
}

static void restore(struct machine *machine, uint64_t number)
{
    const struct place *initial = place_of(&machine->cie, &machine->initial, number);
    if (initial)
        save(machine, number, initial->saved, initial->offset);
}

static enum vp_cfa_source source_of(uint64_t number)
{
    if (number == REGISTER_SP)
        return VP_CFA_FROM_SP;
    return number == REGISTER_FP ? VP_CFA_FROM_FP : VP_CFA_UNKNOWN;
}

/* Takes an expression, and says whether it is "FP + offset", or with `loads` "*(FP + offset)". */
static bool take_fp_expression(struct cursor *from, bool loads, uint64_t *offset)
{
    struct cursor expression = take_block(from, take_uleb(from));
    if (take_fixed(&expression, 1) != DW_OP_breg0 + REGISTER_FP)
        return false;
    *offset = take_sleb(&expression);
    if (loads && take_fixed(&expression, 1) != DW_OP_deref)
        return false;
    return !expression.failed && expression.at == expression.end;
}

static bool run_register_instruction(struct machine *machine, unsigned opcode, struct cursor *from)
{
    uint64_t number = take_uleb(from), offset = 0;
    enum vp_saved saved = VP_SAVED_NOWHERE;
    switch (opcode) {
    case DW_CFA_restore_extended:
        restore(machine, number);
        return true;
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        saved = VP_SAVED_NEAR_CFA;
        offset = take_leb(from, opcode == DW_CFA_offset_extended_sf) * machine->cie.data_alignment;
        break;
    case DW_CFA_same_value:
        saved = VP_SAVED_IN_PLACE;
        break;
    case DW_CFA_expression:
        if (take_fp_expression(from, false, &offset))
            saved = VP_SAVED_NEAR_FP;
        break;
    case DW_CFA_undefined:
        break;
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        take_uleb(from);
        break;
    case DW_CFA_val_expression:
        take_block(from, take_uleb(from));
        break;
    default:
        return false;
    }
    save(machine, number, saved, offset);
    return true;
}

static bool run_instruction(struct machine *machine, struct cursor *from)
{
    const struct cie *cie = &machine->cie;
    struct row *row = &machine->row;
    unsigned byte = take_fixed(from, 1), operand = byte & OPERAND_BITS;
    unsigned opcode = byte > OPERAND_BITS ? byte - operand : byte;
    switch (opcode) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* the walk strips every return address */
        return true;
    case DW_CFA_GNU_args_size:
        take_uleb(from);
        return true;
    case DW_CFA_advance_loc:
        machine->location += operand * cie->code_alignment;
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        machine->location +=
            take_fixed(from, 1U << (opcode - DW_CFA_advance_loc1)) * cie->code_alignment;
        return true;
    case DW_CFA_offset:
        save(machine, operand, VP_SAVED_NEAR_CFA, take_uleb(from) * cie->data_alignment);
        return true;
    case DW_CFA_restore:
        restore(machine, operand);
        return true;
    case DW_CFA_remember_state:
        if (machine->remembered_count == MOST_REMEMBERED_ROWS)
            return false;
        machine->remembered[machine->remembered_count++] = *row;
        return true;
    case DW_CFA_restore_state:
        if (machine->remembered_count == 0)
            return false;
        *row = machine->remembered[--machine->remembered_count];
        return true;
    case DW_CFA_def_cfa:
        row->cfa_source = source_of(take_uleb(from));
        row->cfa_offset = take_uleb(from);
        return true;
    case DW_CFA_def_cfa_sf:
        row->cfa_source = source_of(take_uleb(from));
        row->cfa_offset = take_sleb(from) * cie->data_alignment;
        return true;
    case DW_CFA_def_cfa_register:
        row->cfa_source = source_of(take_uleb(from));
        return true;
    case DW_CFA_def_cfa_offset:
        row->cfa_offset = take_uleb(from);
        return row->cfa_source != VP_CFA_SAVED_NEAR_FP;
    case DW_CFA_def_cfa_offset_sf:
        row->cfa_offset = take_sleb(from) * cie->data_alignment;
        return row->cfa_source != VP_CFA_SAVED_NEAR_FP;
    case DW_CFA_def_cfa_expression:
        row->cfa_source = take_fp_expression(from, true, &row->cfa_offset) ? VP_CFA_SAVED_NEAR_FP
                                                                           : VP_CFA_UNKNOWN;
        return true;
    default:
        return run_register_instruction(machine, opcode, from);
    }
}

static bool run_to(struct machine *machine, struct cursor instructions, uintptr_t address)
{
    while (!instructions.failed && instructions.at < instructions.end &&
           machine->location <= address)
        if (!run_instruction(machine, &instructions))
            return false;
    return !instructions.failed;
}

static bool find_row(const struct vp_image *image, uintptr_t address, struct machine *machine)
{
    struct cie *cie = &machine->cie;
    struct cursor fde = record_at(image, find_fde(image, address));
    uintptr_t cie_base = fde.at;
    uint64_t cie_distance = take_fixed(&fde, 4);
    if (!cie_distance || !read_cie(record_at(image, cie_base - cie_distance), cie))
        return false;
    machine->function = machine->location = take_address(&fde, cie->address_encoding);
    if (address - machine->location >= take_value(&fde, cie->address_encoding))
        return false;
    if (cie->has_augmentation_data) {
        struct cursor data = take_block(&fde, take_uleb(&fde));
        if (cie->has_handlers)
            machine->handlers = take_pointer(&data, cie->handlers_encoding);
    }

    if (!run_to(machine, cie->instructions, address))
        return false;
    machine->initial = machine->row;
    return run_to(machine, fde, address);
}

static bool fits(uint64_t offset)
{
    return (int64_t)offset == (int32_t)offset;
}

struct vp_unwind_rule vp_cfi_rule(const struct vp_image *image, uintptr_t address)
{
    struct machine machine = {0};
    const struct row *row = &machine.row;
    if (!find_row(image, address, &machine) || row->sp.saved != VP_SAVED_IN_PLACE ||
        row->return_address.saved != VP_SAVED_NEAR_CFA || !fits(row->cfa_offset) ||
        !fits(row->fp.offset) || !fits(row->return_address.offset))
        return (struct vp_unwind_rule){0};
    return (struct vp_unwind_rule){
        .cfa_source = row->cfa_source,
        .cfa_offset = (int32_t)row->cfa_offset,
        .fp_saved = row->fp.saved,
        .fp_offset = (int32_t)row->fp.offset,
        .return_offset = (int32_t)row->return_address.offset,
    };
}

/* Takes the table of call sites. Returns the call's first action, counted from 1, or 0. */
static uint64_t take_first_action(struct cursor *from, uint64_t offset)
{
    unsigned encoding = take_fixed(from, 1);
    struct cursor calls = take_block(from, take_uleb(from));
    while (!calls.failed && calls.at < calls.end) {
        uint64_t start = take_value(&calls, encoding), length = take_value(&calls, encoding);
        take_value(&calls, encoding); /* the landing pad */
        uint64_t action = take_uleb(&calls);
        if (offset - start < length)
            return calls.failed ? 0 : action;
    }
    return 0;
}

/* A type_info may lie in another module. We follow the pointer to it, as a throw would. */
static bool names_type(const struct vp_image *image, uintptr_t entry, const char *type)
{
    struct cursor at_entry = cursor_at(image, entry);
    struct cursor slot =
        cursor_at(image, take_pointer(&at_entry, DW_EH_PE_pcrel | DW_EH_PE_sdata4));
    const char *const *type_info = (const char *const *)take_fixed(&slot, sizeof type_info);
    return type_info && strcmp(type_info[1], type) == 0;
}

/* The table is laid out as in the Itanium C++ ABI, in the encoding of position-independent code. */
bool vp_cfi_catches(const struct vp_image *image, uintptr_t address, const char *type)
{
    struct machine machine = {0};
    if (!find_row(image, address, &machine) || !machine.handlers)
        return false;
    struct cursor table = cursor_at(image, machine.handlers);
    unsigned pads_encoding = take_fixed(&table, 1), types_encoding = take_fixed(&table, 1);
    if (pads_encoding != DW_EH_PE_omit ||
        types_encoding != (DW_EH_PE_indirect | DW_EH_PE_pcrel | DW_EH_PE_sdata4))
        return false;
    uint64_t to_types = take_uleb(&table);
    uintptr_t types_end = table.at + to_types;
    uint64_t step = take_first_action(&table, address - machine.function);
    uintptr_t base = table.at - 1;
    for (int clauses = 0; step && clauses < MOST_CLAUSES; clauses++) {
        struct cursor action = cursor_at(image, base + step);
        int64_t filter = (int64_t)take_sleb(&action);
        base = action.at;
        step = take_sleb(&action);
        if (filter > 0 && names_type(image, types_end - (uint64_t)filter * sizeof(int32_t), type))
            return true;
    }
    return false;
}
