#include "analyze/formats/pickle.h"

#include <stdlib.h>

#define OLDEST_PROTOCOL 2
#define NEWEST_PROTOCOL 5
#define MOST_VALUES (UINT32_C(1) << 26)
#define MOST_ITEMS (UINT32_C(1) << 28) /* ever put on the stack, so in all containers too */
#define MOST_NESTING 256
#define MOST_KEYS 64 /* that are searched: one huge dict could stand for every event */

/* As Python's pickletools names them. */
enum opcode {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    POP = '0',
    POP_MARK = '1',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    PERSID = 'P',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    APPENDS = 'e',
    BINGET = 'h',
    INST = 'i',
    LONG_BINGET = 'j',
    OBJ = 'o',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    NEWOBJ,
    EXT1,
    EXT2,
    EXT4,
    TUPLE1,
    TUPLE2,
    TUPLE3,
    NEWTRUE,
    NEWFALSE,
    LONG1,
    LONG4,
    SHORT_BINUNICODE,
    BINUNICODE8,
    BINBYTES8,
    EMPTY_SET,
    ADDITEMS,
    FROZENSET,
    NEWOBJ_EX,
    STACK_GLOBAL,
    MEMOIZE,
    FRAME,
    BYTEARRAY8
};

struct list {
    vp_pickled *of;
    uint32_t count, capacity;
};

struct machine {
    struct vp_pickle *pickle;
    const uint8_t *at, *end;
    const char *fault; /* the first; nothing changes after it */
    struct list stack, memo;
    uint32_t marks[MOST_NESTING], mark_count, pushed;
};

static const char cut[] = "the pickle is cut off";
static const char damaged[] = "the pickle is damaged";

static void fail(struct machine *machine, const char *fault)
{
    machine->fault = machine->fault ? machine->fault : fault;
}

static const uint8_t *take_bytes(struct machine *machine, uint64_t count)
{
    if (count > (uint64_t)(machine->end - machine->at))
        fail(machine, cut);
    if (machine->fault)
        return NULL;
    machine->at += count;
    return machine->at - count;
}

static uint64_t take_number(struct machine *machine, size_t width)
{
    const uint8_t *bytes = take_bytes(machine, width);
    uint64_t number = 0;
    while (bytes && width)
        number = number << 8 | bytes[--width];
    return number;
}

static void append(struct list *list, vp_pickled value)
{
    if (list->count == list->capacity) {
        list->of = vp_with_room(list->of, list->count, sizeof value);
        list->capacity = list->count ? 2 * list->count : 1;
    }
    list->of[list->count++] = value;
}

static void push(struct machine *machine, vp_pickled value)
{
    if (++machine->pushed > MOST_ITEMS)
        fail(machine, "the pickle has more than 268,435,456 items, which is the limit");
    if (!machine->fault)
        append(&machine->stack, value);
}

static vp_pickled make(struct machine *machine, struct vp_pickle_value value)
{
    struct vp_pickle *pickle = machine->pickle;
    if (pickle->count == MOST_VALUES)
        fail(machine, "the pickle has more than 67,108,864 values, which is the limit");
    if (machine->fault)
        return 0;
    pickle->values = vp_with_room(pickle->values, pickle->count, sizeof value);
    pickle->values[pickle->count] = value;
    return pickle->count++;
}

static void push_new(struct machine *machine, enum vp_pickle_type type)
{
    push(machine, make(machine, (struct vp_pickle_value){.type = type}));
}

static void push_integer(struct machine *machine, int64_t integer)
{
    push(machine, make(machine, (struct vp_pickle_value){VP_PICKLE_INTEGER, .integer = integer}));
}

static void push_signed(struct machine *machine, uint64_t width)
{
    if (width > sizeof(int64_t)) {
        take_bytes(machine, width);
        push(machine, 0);
        return;
    }
    uint64_t sign = width ? UINT64_C(1) << (8 * width - 1) : 0;
    push_integer(machine, (int64_t)((take_number(machine, width) ^ sign) - sign));
}

static void push_text(struct machine *machine, size_t length_width)
{
    uint64_t length = take_number(machine, length_width);
    const char *text = (const char *)take_bytes(machine, length);
    push(machine,
         make(machine, (struct vp_pickle_value){VP_PICKLE_TEXT, (uint32_t)length, .text = text}));
}

/* Where the top `count` values begin. They must lie above the last mark. */
static uint32_t top(struct machine *machine, uint32_t count)
{
    uint32_t floor = machine->mark_count ? machine->marks[machine->mark_count - 1] : 0;
    if (machine->stack.count - floor < count)
        fail(machine, damaged);
    return machine->fault ? machine->stack.count : machine->stack.count - count;
}

static uint32_t pop_mark(struct machine *machine)
{
    if (!machine->mark_count)
        fail(machine, damaged);
    return machine->fault ? machine->stack.count : machine->marks[--machine->mark_count];
}

static void move_items(struct machine *machine, uint32_t first, vp_pickled into)
{
    struct vp_pickle_value *value = &machine->pickle->values[into];
    for (uint32_t at = first; !machine->fault && at < machine->stack.count; at++) {
        value->items = vp_with_room(value->items, value->count, sizeof *value->items);
        value->items[value->count++] = machine->stack.of[at];
    }
    machine->stack.count = first;
}

/* Adds the values from `first` on to the container beneath them. */
static void extend(struct machine *machine, uint32_t first, enum vp_pickle_type type)
{
    uint32_t count = machine->stack.count - first, place = top(machine, count + 1);
    if (machine->fault)
        return;
    vp_pickled container = machine->stack.of[place];
    if (machine->pickle->values[container].type != type || (type == VP_PICKLE_DICT && count % 2))
        fail(machine, damaged);
    move_items(machine, first, container);
}

static void push_tuple(struct machine *machine, uint32_t first)
{
    vp_pickled tuple = make(machine, (struct vp_pickle_value){.type = VP_PICKLE_LIST});
    move_items(machine, first, tuple);
    push(machine, tuple);
}

/* Picklers number their memo from 0 or 1 without gaps, so no index can reserve memory. */
static void memoize(struct machine *machine, uint64_t index)
{
    struct list *memo = &machine->memo;
    uint32_t place = top(machine, 1);
    if (index > (uint64_t)memo->count + 1 || index >= MOST_VALUES)
        fail(machine, "the pickle's memo has a gap or is past the limit");
    if (machine->fault)
        return;
    while (memo->count <= index)
        append(memo, 0);
    memo->of[index] = machine->stack.of[place];
}

static void recall(struct machine *machine, uint64_t index)
{
    if (index < machine->memo.count)
        push(machine, machine->memo.of[index]);
    else
        fail(machine, damaged);
}

static void mark(struct machine *machine)
{
    if (machine->mark_count == MOST_NESTING)
        fail(machine, "the pickle is nested more than 256 deep, which is the limit");
    else
        machine->marks[machine->mark_count++] = machine->stack.count;
}

static bool run_plain_value(struct machine *machine, enum opcode opcode)
{
    switch (opcode) {
    case BINFLOAT:
        take_bytes(machine, sizeof(double));
        push(machine, 0);
        break;
    case NONE:
        push(machine, 0);
        break;
    case NEWTRUE:
    case NEWFALSE:
        push_integer(machine, opcode == NEWTRUE);
        break;
    case BININT1:
    case BININT2:
        push_integer(machine, (int64_t)take_number(machine, opcode == BININT1 ? 1 : 2));
        break;
    case BININT:
        push_signed(machine, 4);
        break;
    case LONG1:
    case LONG4:
        push_signed(machine, take_number(machine, opcode == LONG1 ? 1 : 4));
        break;
    case SHORT_BINUNICODE:
    case SHORT_BINSTRING:
    case SHORT_BINBYTES:
        push_text(machine, 1);
        break;
    case BINUNICODE:
    case BINSTRING:
    case BINBYTES:
        push_text(machine, 4);
        break;
    case BINUNICODE8:
    case BINBYTES8:
    case BYTEARRAY8:
        push_text(machine, 8);
        break;
    default:
        return false;
    }
    return true;
}

static bool run_container(struct machine *machine, enum opcode opcode)
{
    switch (opcode) {
    case EMPTY_LIST:
    case EMPTY_TUPLE:
    case EMPTY_SET:
        push_new(machine, VP_PICKLE_LIST);
        break;
    case EMPTY_DICT:
        push_new(machine, VP_PICKLE_DICT);
        break;
    case APPEND:
        extend(machine, top(machine, 1), VP_PICKLE_LIST);
        break;
    case APPENDS:
    case ADDITEMS:
        extend(machine, pop_mark(machine), VP_PICKLE_LIST);
        break;
    case SETITEM:
    case SETITEMS:
        extend(machine, opcode == SETITEM ? top(machine, 2) : pop_mark(machine), VP_PICKLE_DICT);
        break;
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        push_tuple(machine, top(machine, 1 + opcode - TUPLE1));
        break;
    case TUPLE:
    case FROZENSET:
        push_tuple(machine, pop_mark(machine));
        break;
    default:
        return false;
    }
    return true;
}

static bool names_code(enum opcode opcode)
{
    static const uint8_t opcodes[] = {GLOBAL,    STACK_GLOBAL, INST, OBJ,  REDUCE, BUILD,    NEWOBJ,
                                      NEWOBJ_EX, EXT1,         EXT2, EXT4, PERSID, BINPERSID};
    return memchr(opcodes, (int)opcode, sizeof opcodes);
}

static void run(struct machine *machine, enum opcode opcode)
{
    if (opcode == BINGET || opcode == LONG_BINGET)
        recall(machine, take_number(machine, opcode == BINGET ? 1 : 4));
    else if (opcode == BINPUT || opcode == LONG_BINPUT)
        memoize(machine, take_number(machine, opcode == BINPUT ? 1 : 4));
    else if (opcode == MEMOIZE)
        memoize(machine, machine->memo.count);
    else if (opcode == MARK)
        mark(machine);
    else if (opcode == POP || opcode == POP_MARK)
        machine->stack.count = opcode == POP ? top(machine, 1) : pop_mark(machine);
    else if (opcode == FRAME)
        take_number(machine, 8);
    else if (!run_plain_value(machine, opcode) && !run_container(machine, opcode))
        fail(machine, names_code(opcode)
                          ? "refused: a memory snapshot is plain data, and this pickle names a "
                            "class or function"
                          : damaged);
}

bool vp_pickle_read(struct vp_content content, struct vp_model *model, struct vp_pickle *pickle)
{
    struct machine machine = {pickle, content.bytes, content.bytes + content.length, .fault = NULL};
    const uint8_t *last = machine.at;
    *pickle = (struct vp_pickle){0};
    make(&machine, (struct vp_pickle_value){.type = VP_PICKLE_OTHER});
    uint64_t protocol = take_number(&machine, 1) == PROTO ? take_number(&machine, 1) : 0;
    if (protocol < OLDEST_PROTOCOL || protocol > NEWEST_PROTOCOL)
        fail(&machine, "only pickle protocols 2 to 5 are read, and another is named");
    for (enum opcode opcode = PROTO; !machine.fault && opcode != STOP;) {
        last = machine.at;
        opcode = (enum opcode)take_number(&machine, 1);
        if (opcode != STOP)
            run(&machine, opcode);
    }
    uint32_t place = top(&machine, 1);
    if (machine.fault)
        vp_model_add_problem(model, content.path, VP_UNKNOWN, "%s, at byte %td", machine.fault,
                             last - content.bytes);
    else
        pickle->root = machine.stack.of[place];
    free(machine.stack.of);
    free(machine.memo.of);
    return !machine.fault;
}

void vp_pickle_free(struct vp_pickle *pickle)
{
    for (uint32_t at = 0; at < pickle->count; at++) {
        if (pickle->values[at].type >= VP_PICKLE_LIST)
            free(pickle->values[at].items);
    }
    free(pickle->values);
}

bool vp_pickle_is(const struct vp_pickle *pickle, vp_pickled value, const char *text)
{
    const struct vp_pickle_value *own = &pickle->values[value];
    return own->type == VP_PICKLE_TEXT && own->count == strlen(text) &&
           memcmp(own->text, text, own->count) == 0;
}

vp_pickled vp_pickle_get(const struct vp_pickle *pickle, vp_pickled dict, const char *key)
{
    const struct vp_pickle_value *own = &pickle->values[dict];
    for (uint32_t at = 0; own->type == VP_PICKLE_DICT && at < own->count && at < 2 * MOST_KEYS;
         at += 2) {
        if (vp_pickle_is(pickle, own->items[at], key))
            return own->items[at + 1];
    }
    return 0;
}

uint32_t vp_pickle_length(const struct vp_pickle *pickle, vp_pickled list)
{
    return pickle->values[list].type == VP_PICKLE_LIST ? pickle->values[list].count : 0;
}

vp_pickled vp_pickle_item(const struct vp_pickle *pickle, vp_pickled list, uint32_t index)
{
    return index < vp_pickle_length(pickle, list) ? pickle->values[list].items[index] : 0;
}

int64_t vp_pickle_figure(const struct vp_pickle *pickle, vp_pickled dict, const char *key)
{
    const struct vp_pickle_value *own = &pickle->values[vp_pickle_get(pickle, dict, key)];
    return own->type == VP_PICKLE_INTEGER && own->integer >= 0 ? own->integer : VP_UNKNOWN;
}
