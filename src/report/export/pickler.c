#include "report/export/pickler.h"

#include "analyze/model/model.h"

#include <stdlib.h>
#include <uthash.h>

#define PROTOCOL 4

enum opcode {
    MARK = '(',
    STOP = '.',
    BININT = 'J',
    BININT1 = 'K',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    BINGET = 'h',
    LONG_BINGET = 'j',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    TUPLE2 = 0x86,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    MEMOIZE = 0x94
};

struct vp_memo {
    const void *key;
    uint32_t index;
    UT_hash_handle hh;
};

static void put(struct vp_pickler *pickler, enum opcode opcode)
{
    putc_unlocked((int)opcode, pickler->out);
}

static void put_number(struct vp_pickler *pickler, uint64_t number, int bytes)
{
    for (; bytes--; number >>= 8)
        putc_unlocked((int)(number & 0xff), pickler->out);
}

static void put_with(struct vp_pickler *pickler, enum opcode opcode, uint64_t number, int bytes)
{
    put(pickler, opcode);
    put_number(pickler, number, bytes);
}

struct vp_pickler vp_pickler_open(FILE *out)
{
    struct vp_pickler pickler = {.out = out};
    put_with(&pickler, PROTO, PROTOCOL, 1);
    return pickler;
}

void vp_pickler_close(struct vp_pickler *pickler)
{
    put(pickler, STOP);
    struct vp_memo *entry = pickler->memo;
    HASH_CLEAR(hh, pickler->memo);
    for (struct vp_memo *next; entry; entry = next) {
        next = entry->hh.next;
        free(entry);
    }
}

void vp_pickler_integer(struct vp_pickler *pickler, int64_t value)
{
    if (value >= 0 && value <= UINT8_MAX) {
        put_with(pickler, BININT1, (uint64_t)value, 1);
    } else if (value >= INT32_MIN && value <= INT32_MAX) {
        put_with(pickler, BININT, (uint64_t)value, sizeof(int32_t));
    } else {
        put_with(pickler, LONG1, sizeof value, 1);
        put_number(pickler, (uint64_t)value, sizeof value);
    }
}

void vp_pickler_boolean(struct vp_pickler *pickler, bool value)
{
    put(pickler, value ? NEWTRUE : NEWFALSE);
}

void vp_pickler_pair(struct vp_pickler *pickler, int64_t first, int64_t second)
{
    vp_pickler_integer(pickler, first);
    vp_pickler_integer(pickler, second);
    put(pickler, TUPLE2);
}

void vp_pickler_text(struct vp_pickler *pickler, const char *utf8)
{
    put_with(pickler, BINUNICODE, strlen(utf8), sizeof(uint32_t));
    fputs(utf8, pickler->out);
}

void vp_pickler_word(struct vp_pickler *pickler, const char *word)
{
    if (vp_pickler_recall(pickler, word))
        return;
    vp_pickler_text(pickler, word);
    vp_pickler_remember(pickler, word);
}

void vp_pickler_begin_dict(struct vp_pickler *pickler)
{
    put(pickler, EMPTY_DICT);
    put(pickler, MARK);
}

void vp_pickler_end_dict(struct vp_pickler *pickler)
{
    put(pickler, SETITEMS);
}

void vp_pickler_list(struct vp_pickler *pickler)
{
    put(pickler, EMPTY_LIST);
}

void vp_pickler_append(struct vp_pickler *pickler)
{
    put(pickler, APPEND);
}

bool vp_pickler_recall(struct vp_pickler *pickler, const void *key)
{
    struct vp_memo *entry;
    HASH_FIND_PTR(pickler->memo, &key, entry);
    if (entry && entry->index <= UINT8_MAX)
        put_with(pickler, BINGET, entry->index, 1);
    else if (entry)
        put_with(pickler, LONG_BINGET, entry->index, sizeof entry->index);
    return entry;
}

void vp_pickler_remember(struct vp_pickler *pickler, const void *key)
{
    struct vp_memo *entry = vp_model_allocate(sizeof *entry);
    entry->key = key;
    entry->index = HASH_COUNT(pickler->memo);
    HASH_ADD_PTR(pickler->memo, key, entry);
    put(pickler, MEMOIZE);
}
