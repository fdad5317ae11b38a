/* A thread's frames change only while that thread runs Python, and they keep their code objects
 * alive, so it can read its own without the GIL. */
#include "stack/python.h"

#include "base/lock.h"
#include "base/message.h"
#include "stack/fingerprint.h"
#include "stack/python_layouts.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#ifndef VP_MOST_PYTHON_BYTES
#define VP_MOST_PYTHON_BYTES (64 << 20)
#endif
#define RECORD_CHAIN_BITS 16
#define CACHE_SET_BITS 14
#define CACHE_WAYS 4
#define DEATH_COUNT_BITS 10
#define MOST_CODE_SIZE 256
#define REPLACEMENT_CHARACTER 0xfffd

/* The field of a Python struct. */
#define AT(type, base, offset) (*(type const *)((const char *)(base) + (offset)))

/* For those that take a row of `layouts`, so that a constant row gives constant offsets. */
#define INLINE __attribute__((always_inline)) static inline

static const struct vp_python_layout layouts[] = {
#include "stack/python_layouts.def"
};

/* Written before `found` is set. */
static struct vp_python_layout layout;
static struct {
    const void *(*this_thread)(void);
    int (*is_finalizing)(void);
    int (*line_of)(const void *code, int offset);
    void *code_type;
    const void *string_type, *bytes_type;
} python;
static atomic_bool found;

/* Versions of code objects. An address is reused once its object is freed, so it takes a version to
 * tell one from the next without comparing all that they hold. From 3.12, the interpreter numbers
 * them until the numbers run out. Before that, we count the deaths at each address, through the
 * destructor of their type, which we pass every call on to. Addresses share their counts, which
 * costs no more than a needless comparison.
 *
 * A death is counted under the GIL before the memory is free, and a thread must have had the GIL
 * since then to be running the next object. So it never sees that one with the old count. */

typedef void destructor(void *object);
static _Atomic(destructor *) pythons_destructor;
static _Atomic uint32_t deaths[1 << DEATH_COUNT_BITS];

static _Atomic uint32_t *deaths_at(const void *code)
{
    return &deaths[(uintptr_t)code * UINT64_C(0x9e3779b97f4a7c15) >> (64 - DEATH_COUNT_BITS)];
}

static void destroy_code(void *code)
{
    ++*deaths_at(code);
    pythons_destructor(code);
}

/* Another thread may hold the GIL, and be freeing an object this moment. That one is on no stack.
 */
static void count_deaths(void)
{
    _Atomic(destructor *) *slot = (void *)((char *)python.code_type + layout.type_dealloc);
    destructor *before = *slot;
    do
        pythons_destructor = before;
    while (!atomic_compare_exchange_strong(slot, &before, destroy_code));
}

/* Stands for the object and all that it holds. 0 if it has no version. */
INLINE uint64_t identity_of(const struct vp_python_layout *row, const void *code)
{
    uint64_t version = row->code_version
                           ? AT(uint32_t, code, row->code_version)
                           : atomic_load_explicit(deaths_at(code), memory_order_relaxed) + 1;
    /* The importer can give an object another file. */
    uint64_t file = AT(uintptr_t, code, row->code_file);
    return version ? vp_fingerprint_add(version * VP_EMPTY_FINGERPRINT, (uintptr_t)code, file) : 0;
}

/* Finding the interpreter */

static void *symbol(const char *name)
{
    return dlsym(RTLD_DEFAULT, name);
}

/* As PY_VERSION_HEX, or 0 without an interpreter. Before 3.11 there is only the text. */
static unsigned long find_version(void)
{
    const unsigned long *number = symbol("Py_Version");
    if (number)
        return *number;
    const char *(*text)(void) = symbol("Py_GetVersion");
    if (!text)
        return 0;
    unsigned long version = 0;
    const char *rest = text();
    for (int part = 0; part < 3; part++) {
        char *end;
        version = (version | (strtoul(rest, &end, 10) & 0xff)) << 8;
        rest = end + (*end == '.');
    }
    return version | (*rest >= 'a' && *rest <= 'z' ? 0xa0 : 0xf0);
}

static bool find_symbols(void)
{
    python.this_thread = symbol("PyGILState_GetThisThreadState");
    python.is_finalizing = symbol(layout.minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing");
    python.line_of = symbol("PyCode_Addr2Line");
    python.code_type = symbol("PyCode_Type");
    python.string_type = symbol("PyUnicode_Type");
    python.bytes_type = symbol("PyBytes_Type");
    return python.this_thread && python.is_finalizing && python.line_of && python.code_type &&
           python.string_type && python.bytes_type;
}

static bool is_a(const void *object, const void *type)
{
    return object && AT(void *, object, layout.object_type) == type;
}

/* Reads only what is initialized statically, so it holds before Py_Initialize too. */
static bool interpreter_confirms_layout(void)
{
    if (layout.code_size > MOST_CODE_SIZE || !is_a(python.code_type, symbol("PyType_Type")) ||
        AT(size_t, python.code_type, layout.type_instance_size) != layout.code_size)
        return false;
    if (!layout.published[0].at)
        return true;
    const char *published = symbol("_PyRuntime");
    if (!published || memcmp(published, "xdebugpy", 8))
        return false;
    for (size_t i = 0; i < VP_PYTHON_PUBLISHED; i++)
        if (AT(uint64_t, published, layout.published[i].at) != layout.published[i].value)
            return false;
    return true;
}

static const char *find_interpreter(void)
{
    if (symbol("PyPy_GetVersion"))
        return "PyPy is not supported";
    unsigned long version = find_version();
    if (!version)
        return NULL;
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (version >> 16 == (3U << 8 | layouts[i].minor))
            layout = layouts[i];
    if (!layout.minor)
        return "this version of Python is not supported";
    if ((version & 0xf0) != 0xf0)
        return "pre-releases of Python are not supported";
    if (symbol("_Py_MergeZeroLocalRefcount"))
        return "free-threaded builds of Python are not supported";
    if (symbol("PyModule_Create2TraceRefs") || symbol("_Py_stackref_get_object"))
        return "builds of Python that trace references are not supported";
    if (!find_symbols())
        return "this build of Python does not export the functions that we need";
    if (!interpreter_confirms_layout())
        return "this build of Python has a layout that we do not know";
    if (layout.type_dealloc)
        count_deaths();
    atomic_store_explicit(&found, true, memory_order_release);
    return NULL;
}

const char *vp_python_start(void)
{
    int saved_errno = errno;
    const char *reason = find_interpreter();
    dlerror();
    errno = saved_errno;
    return reason;
}

bool vp_python_is_found(void)
{
    return atomic_load_explicit(&found, memory_order_acquire);
}

/* What a code object says. Objects that say the same share their records. */

struct span {
    const void *data;
    uint32_t size, width; /* bytes in all, and in each character */
};

struct content {
    struct span file, name, lines;
    int64_t first_line;
};

static inline struct span string_span(const void *string)
{
    uint32_t state =
        is_a(string, python.string_type) ? AT(uint32_t, string, layout.string_state) : 0;
    if (!(state & layout.state_compact))
        return (struct span){"?", 1, 1};
    size_t length = AT(size_t, string, layout.string_length);
    uint32_t width = state >> layout.state_kind_shift & 7;
    size_t data = state & layout.state_ascii ? layout.ascii_data : layout.compact_data;
    if (length > VP_MOST_PYTHON_TEXT)
        length = VP_MOST_PYTHON_TEXT;
    return (struct span){(const char *)string + data, (uint32_t)length * width, width};
}

__attribute__((always_inline)) static inline bool read_content(const void *code,
                                                               struct content *content)
{
    const char *lines = AT(char *, code, layout.code_lines);
    if (!is_a(lines, python.bytes_type))
        return false;
    content->file = string_span(AT(void *, code, layout.code_file));
    content->name = string_span(AT(void *, code, layout.code_name));
    content->lines = (struct span){lines + layout.bytes_data,
                                   (uint32_t)AT(size_t, lines, layout.object_length), 1};
    content->first_line = AT(int, code, layout.code_first_line);
    return true;
}

static bool same_span(struct span a, struct span b)
{
    return a.size == b.size && a.width == b.width && !memcmp(a.data, b.data, a.size);
}

static uint32_t character_at(struct span text, size_t byte)
{
    uint32_t character = text.width == 1   ? AT(uint8_t, text.data, byte)
                         : text.width == 2 ? AT(uint16_t, text.data, byte)
                                           : AT(uint32_t, text.data, byte);
    bool is_surrogate = character >= 0xd800 && character <= 0xdfff;
    return !character || is_surrogate ? REPLACEMENT_CHARACTER : character;
}

static size_t to_utf8(struct span text, unsigned char out[static VP_MOST_PYTHON_TEXT])
{
    static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
    size_t size = 0;
    for (size_t byte = 0; byte < text.size; byte += text.width) {
        uint32_t character = character_at(text, byte);
        unsigned trailing = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
        if (size + trailing >= VP_MOST_PYTHON_TEXT)
            break;
        out[size++] = (unsigned char)(lead[trailing] | character >> 6 * trailing);
        while (trailing--)
            out[size++] = 0x80 | (character >> 6 * trailing & 0x3f);
    }
    return size;
}

/* Given the real object, PyCode_Addr2Line would use a tracer's tables, which the thread that has
 * the GIL may be building. The copy has only the fields that never change. */
static uint32_t line_at(const void *code, int offset)
{
    _Alignas(void *) char copy[MOST_CODE_SIZE] = {0};
    memcpy(copy, code, layout.object_length + sizeof(size_t));
    memcpy(copy + layout.code_lines, &AT(char, code, layout.code_lines), sizeof(void *));
    memcpy(copy + layout.code_first_line, &AT(char, code, layout.code_first_line), sizeof(int));
    int line = python.line_of(copy, offset);
    return line > 0 ? (uint32_t)line : 0;
}

/* Records: one for each distinct content, never freed, so that readers need no lock. */

enum record_kind {
    RECORD_BYTES,
    RECORD_SOURCE,
    RECORD_SITE,
    RECORD_FRAME
};

struct record {
    struct record *next;
    uint32_t key_size;
    enum record_kind kind;
    uint64_t body[];
};

struct source {
    struct content content;
    _Atomic uint64_t last_identity; /* of a code object that had this content */
};

struct position {
    int32_t offset;
    uint32_t is_entry;
};

struct site {
    struct source *source;
    struct position position;
    struct vp_python_frame *frame;
};

static struct vp_lock records_lock = VP_LOCK_INIT(VP_RANK_STACKS);
static struct record *records[1 << RECORD_CHAIN_BITS];
static size_t record_bytes;
static enum {
    NOTHING,
    LACKS_ROOM,
    LACKS_MEMORY
} shortage;

static uint64_t mix(uint64_t value)
{
    return (value ^ value >> 29) * UINT64_C(0x9e3779b97f4a7c15);
}

static uint64_t hash_of(const char *bytes, size_t size)
{
    uint64_t hash = size, word;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mix(hash ^ word);
    }
    word = 0;
    memcpy(&word, bytes, size);
    return mix(hash ^ word);
}

/* The one body of `size` bytes that starts with the key. The rest of a new one is zero. */
static void *intern(enum record_kind kind, const void *key, size_t key_size, size_t size)
{
    struct record **chain = &records[hash_of(key, key_size) >> (64 - RECORD_CHAIN_BITS)];
    for (struct record *known = *chain; known; known = known->next)
        if (known->kind == kind && known->key_size == key_size &&
            !memcmp(known->body, key, key_size))
            return known->body;

    size_t cost = sizeof(struct record) + size + 2 * sizeof(size_t); /* with malloc's own */
    bool has_room = cost <= VP_MOST_PYTHON_BYTES - record_bytes;
    struct record *record = has_room ? calloc(1, sizeof *record + size) : NULL;
    if (!record) {
        shortage = has_room ? LACKS_MEMORY : LACKS_ROOM;
        return NULL;
    }
    record_bytes += cost;
    *record = (struct record){*chain, (uint32_t)key_size, kind};
    *chain = record;
    return memcpy(record->body, key, key_size);
}

static bool intern_span(struct span *span)
{
    span->data = intern(RECORD_BYTES, span->data, span->size, (size_t)span->size + 1);
    return span->data;
}

static const char *intern_utf8(struct span text)
{
    unsigned char utf8[VP_MOST_PYTHON_TEXT];
    size_t size = to_utf8(text, utf8);
    return intern(RECORD_BYTES, utf8, size, size + 1);
}

static struct vp_python_frame *intern_frame(const struct content *content, const void *code,
                                            struct position position)
{
    struct vp_python_frame key;
    memset(&key, 0, sizeof key); /* the padding is compared too */
    key.file = intern_utf8(content->file);
    key.function = intern_utf8(content->name);
    if (!key.file || !key.function)
        return NULL;
    key.line = line_at(code, position.offset);
    key.is_entry = position.is_entry;
    return intern(RECORD_FRAME, &key, offsetof(struct vp_python_frame, note), sizeof key);
}

static const struct site *intern_site(const void *code, struct position position)
{
    struct content content;
    if (!read_content(code, &content) || !intern_span(&content.file) ||
        !intern_span(&content.name) || !intern_span(&content.lines))
        return NULL;
    struct site key = {.position = position};
    key.source = intern(RECORD_SOURCE, &content, sizeof content, sizeof *key.source);
    if (!key.source)
        return NULL;
    struct site *site = intern(RECORD_SITE, &key, offsetof(struct site, frame), sizeof key);
    if (site && !site->frame)
        site->frame = intern_frame(&content, code, position);
    return site && site->frame ? site : NULL;
}

/* The cache from a code object's address and a position to a site. Entries are only hints, checked
 * at each use, so code that comes and goes displaces them but takes no memory. */

typedef const struct site *_Atomic cache_set[CACHE_WAYS];
static cache_set cache[1 << CACHE_SET_BITS];

static bool is_site_in(const struct site *site, const void *code)
{
    struct source *source = site->source;
    uint64_t identity = identity_of(&layout, code);
    if (identity && identity == atomic_load_explicit(&source->last_identity, memory_order_relaxed))
        return true;
    struct content now;
    const struct content *known = &source->content;
    if (!read_content(code, &now) || now.first_line != known->first_line ||
        !same_span(now.name, known->name) || !same_span(now.file, known->file) ||
        !same_span(now.lines, known->lines))
        return false;
    if (identity)
        atomic_store_explicit(&source->last_identity, identity, memory_order_relaxed);
    return true;
}

__attribute__((noinline)) static struct vp_python_frame *
add_to_cache(cache_set set, const void *code, struct position position)
{
    int saved_errno = errno;
    vp_lock(&records_lock);
    shortage = NOTHING;
    const struct site *site = intern_site(code, position);
    if (site) {
        for (size_t way = CACHE_WAYS - 1; way > 0; way--)
            set[way] = set[way - 1];
        set[0] = site;
    }
    bool lacks_room = shortage == LACKS_ROOM, lacks_memory = shortage == LACKS_MEMORY;
    vp_unlock(&records_lock);
    if (lacks_memory)
        vp_warn_no_memory();
    if (lacks_room)
        VP_WARN_ONCE("the table of Python frames is full; new ones are left out of stacks");
    errno = saved_errno;
    return site ? site->frame : NULL;
}

static struct vp_python_frame *frame_at(const void *code, struct position position)
{
    uint64_t hash = mix((uintptr_t)code + ((uint64_t)position.offset << 40) + position.is_entry);
    const struct site *_Atomic *set = cache[hash >> (64 - CACHE_SET_BITS)];
    for (size_t way = 0; way < CACHE_WAYS; way++) {
        const struct site *site = atomic_load_explicit(&set[way], memory_order_acquire);
        if (site && site->position.offset == position.offset &&
            site->position.is_entry == position.is_entry && is_site_in(site, code))
            return site->frame;
    }
    return add_to_cache(set, code, position);
}

/* The walk */

static const void *innermost_frame(void)
{
    const void *holder = vp_python_is_found() ? python.this_thread() : NULL;
    if (holder && layout.thread_cframe)
        holder = python.is_finalizing() ? NULL : AT(void *, holder, layout.thread_cframe);
    return holder && !python.is_finalizing() ? AT(void *, holder, layout.thread_frame) : NULL;
}

/* From 3.12, each call of the evaluator starts with a frame that runs no code of the program's. */
INLINE bool is_shim(const struct vp_python_layout *row, const void *frame)
{
    return row->first_shim_owner && AT(uint8_t, frame, row->frame_owner) >= row->first_shim_owner;
}

INLINE bool is_entry(const struct vp_python_layout *row, const void *frame, const void *previous)
{
    if (row->first_shim_owner)
        return !previous || is_shim(row, previous);
    return !row->frame_is_entry || AT(uint8_t, frame, row->frame_is_entry);
}

/* In bytes. False for a frame that is still being set up, which Python hides too. */
INLINE bool read_offset(const struct vp_python_layout *row, const void *frame, const void *code,
                        int32_t *offset)
{
    if (row->frame_index_scale) {
        *offset = AT(int, frame, row->frame_instruction) * row->frame_index_scale;
        return true;
    }
    *offset = (int32_t)(AT(uintptr_t, frame, row->frame_instruction) -
                        ((uintptr_t)code + row->code_instructions));
    return *offset >= AT(int, code, row->code_first_traceable) * (int)sizeof(uint16_t) ||
           AT(uint8_t, frame, row->frame_owner) == row->generator_owner;
}

struct walk {
    const void *next; /* frame */
    const void *code;
    struct position position;
    bool is_finalizing;
};

/* Moves to the next frame that Python would show. */
INLINE bool advance(const struct vp_python_layout *row, struct walk *walk)
{
    while (walk->next) {
        /* Finalization sets the flag and then frees daemon threads' states without waiting for
         * them, so the flag is read again before each frame. */
        walk->is_finalizing = python.is_finalizing();
        if (walk->is_finalizing)
            return false;
        const void *frame = walk->next;
        walk->next = AT(void *, frame, row->frame_previous);
        if (is_shim(row, frame))
            continue;
        walk->code =
            (void *)(AT(uintptr_t, frame, row->frame_code) & ~(uintptr_t)row->frame_code_tag);
        if (!walk->code || AT(void *, walk->code, row->object_type) != python.code_type)
            return false;
        walk->position.is_entry = is_entry(row, frame, walk->next);
        if (read_offset(row, frame, walk->code, &walk->position.offset))
            return true;
    }
    return false;
}

size_t vp_python_capture(void **frames, size_t most)
{
    size_t count = 0;
    struct walk walk = {.next = innermost_frame()};
    for (size_t seen = 0; seen < most && advance(&layout, &walk); seen++) {
        struct vp_python_frame *known = frame_at(walk.code, walk.position);
        if (known)
            frames[count++] = known;
    }
    return walk.is_finalizing ? 0 : count;
}

const void *vp_python_find_code(bool (*is_wanted)(const struct vp_python_frame *), size_t most)
{
    struct walk walk = {.next = innermost_frame()};
    while (most-- && advance(&layout, &walk)) {
        const struct vp_python_frame *frame = frame_at(walk.code, walk.position);
        if (frame && is_wanted(frame))
            return walk.code;
    }
    return NULL;
}

bool vp_python_runs(const void *code, size_t most)
{
    struct walk walk = {.next = innermost_frame()};
    while (most-- && advance(&layout, &walk)) {
        if (walk.code == code)
            return true;
    }
    return false;
}

INLINE uint64_t fingerprint_by(const struct vp_python_layout *row, uint64_t fingerprint,
                               size_t most, size_t *count)
{
    size_t seen = 0;
    struct walk walk = {.next = innermost_frame()};
    for (; seen < most && advance(row, &walk); seen++) {
        uint64_t identity = identity_of(row, walk.code);
        if (!identity)
            return 0;
        uint64_t position = (uint64_t)walk.position.offset << 1 | walk.position.is_entry;
        fingerprint = vp_fingerprint_add(fingerprint, identity, position);
    }
    *count = seen;
    return walk.is_finalizing ? 0 : fingerprint;
}

/* Each tensor pays for this walk. With its offsets as constants, it takes half the instructions. */
VP_APART uint64_t vp_python_fingerprint(uint64_t fingerprint, size_t most, size_t *count)
{
    *count = 0;
    if (!vp_python_is_found())
        return fingerprint;
#define TRY_ROW(at)                                                                                \
    if (layout.minor == layouts[at].minor)                                                         \
    return fingerprint_by(&layouts[at], fingerprint, most, count)
    TRY_ROW(1);
    TRY_ROW(2);
    TRY_ROW(3);
    TRY_ROW(4);
    TRY_ROW(5);
    return fingerprint_by(&layout, fingerprint, most, count);
}
