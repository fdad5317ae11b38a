#include "pool/cache.h"

#include "base/figures.h"
#include "base/hot.h"
#include "base/table.h"

#define NO_BIN SIZE_MAX
#define TOP_WORDS ((VP_CACHE_WORDS + 63) / 64)

static size_t bin_of(uint64_t size)
{
    return size <= VP_LARGEST_SMALL ? size / VP_SMALL_GRANULE - 1
                                    : VP_CACHE_SMALL_BINS + size / VP_LARGE_GRANULE - 1;
}

static uint64_t bit(size_t index)
{
    return UINT64_C(1) << index % 64;
}

/* The lowest set bit from `from` up, among `words` words. */
static size_t next_bit(const uint64_t *bits, size_t words, size_t from)
{
    for (uint64_t mask = -bit(from), word = from / 64; word < words; word++, mask = UINT64_MAX) {
        if (bits[word] & mask)
            return word * 64 + (size_t)__builtin_ctzll(bits[word] & mask);
    }
    return NO_BIN;
}

static size_t next_used_bin(const struct vp_cache *cache, size_t from)
{
    size_t near = next_bit(cache->used_bins, from / 64 + 1, from);
    if (near != NO_BIN)
        return near;
    size_t word = next_bit(cache->used_words, TOP_WORDS, from / 64 + 1);
    return word == NO_BIN ? NO_BIN : next_bit(cache->used_bins, word + 1, word * 64);
}

static bool is_earned(const struct vp_cache_entry *entry, int64_t freed_at)
{
    return freed_at <= entry->earned_until;
}

static void note_request(struct vp_cache *cache, uint64_t need, int64_t now,
                         struct vp_cache_entry *entry)
{
    struct vp_cache_bin *bin = &cache->bins[bin_of(need)];
    bool asked_again = bin->unanswered_frees && now - bin->last_free <= cache->decay;
    bin->unanswered_frees -= asked_again;
    cache->burst_bytes = 0;
    entry->need = need;
    entry->earned_until = asked_again ? now + cache->decay : INT64_MIN;
}

/* A larger block's spare bytes are lost for as long as the borrower lives, so a loan may at most
 * double the need. Small and large blocks differ in alignment and clearing, and never mix. */
static bool may_lend(uint64_t capacity, uint64_t need, uint64_t slack)
{
    return capacity == need ||
           ((capacity <= VP_LARGEST_SMALL) == (need <= VP_LARGEST_SMALL) && capacity <= 2 * need &&
            slack + capacity - need <= VP_CACHE_ALLOWANCE);
}

struct vp_cache_entry *vp_cache_take(struct vp_cache *cache, uint64_t need, uint64_t slack,
                                     int64_t now)
{
    size_t bin = next_used_bin(cache, bin_of(need));
    struct vp_cache_entry *entry = bin == NO_BIN ? NULL : cache->bins[bin].idle;
    if (!entry || !may_lend(entry->capacity, need, slack))
        return NULL;
    vp_cache_remove(cache, entry);
    note_request(cache, need, now, entry);
    return entry;
}

void vp_cache_adopt(struct vp_cache *cache, uint64_t need, int64_t now,
                    struct vp_cache_entry *entry)
{
    *entry = (struct vp_cache_entry){.capacity = need};
    note_request(cache, need, now, entry);
}

bool vp_cache_admits(const struct vp_cache *cache, const struct vp_cache_entry *entry, int64_t now)
{
    if (cache->most_idle != VP_CACHE_AUTO)
        return entry->capacity <= cache->most_idle;
    return is_earned(entry, now) || cache->unearned_bytes + entry->capacity <= VP_CACHE_ALLOWANCE;
}

void vp_cache_note_free(struct vp_cache *cache, const struct vp_cache_entry *entry, int64_t now)
{
    struct vp_cache_bin *bin = &cache->bins[bin_of(entry->need)];
    if (now - bin->last_free > cache->decay)
        bin->unanswered_frees = 0;
    bin->unanswered_frees++;
    bin->last_free = now;
    cache->burst_bytes += entry->need;
}

void vp_cache_keep(struct vp_cache *cache, struct vp_cache_entry *entry, int64_t now)
{
    size_t bin = bin_of(entry->capacity);
    vp_cache_note_free(cache, entry, now);
    entry->idle_since = now;
    /* The newest is reused first, so that spare blocks grow old and go. */
    DL_PREPEND(cache->bins[bin].idle, entry);
    DL_APPEND2(cache->by_age, entry, older, newer);
    cache->used_bins[bin / 64] |= bit(bin);
    cache->used_words[bin / 64 / 64] |= bit(bin / 64);
    cache->idle_bytes += entry->capacity;
    cache->unearned_bytes += is_earned(entry, now) ? 0 : entry->capacity;
}

void vp_cache_remove(struct vp_cache *cache, struct vp_cache_entry *entry)
{
    size_t bin = bin_of(entry->capacity);
    DL_DELETE(cache->bins[bin].idle, entry);
    DL_DELETE2(cache->by_age, entry, older, newer);
    if (!cache->bins[bin].idle)
        cache->used_bins[bin / 64] &= ~bit(bin);
    if (!cache->used_bins[bin / 64])
        cache->used_words[bin / 64 / 64] &= ~bit(bin / 64);
    cache->idle_bytes -= entry->capacity;
    cache->unearned_bytes -= is_earned(entry, entry->idle_since) ? 0 : entry->capacity;
}

VP_APART struct vp_cache_entry *vp_cache_largest(const struct vp_cache *cache)
{
    for (size_t top = TOP_WORDS; top--;) {
        if (!cache->used_words[top])
            continue;
        size_t word = top * 64 + 63 - (size_t)__builtin_clzll(cache->used_words[top]);
        size_t bin = word * 64 + 63 - (size_t)__builtin_clzll(cache->used_bins[word]);
        return cache->bins[bin].idle->prev;
    }
    return NULL;
}

static bool holds_too_much(const struct vp_cache *cache, const struct vp_cache_pressure *pressure)
{
    if (cache->most_idle != VP_CACHE_AUTO)
        return cache->idle_bytes > cache->most_idle;
    uint64_t peak = pressure->peak_unpooled;
    bool makes_way =
        vp_burst_makes_way(cache->burst_bytes, pressure->owned + pressure->device_free);
    return pressure->owned > peak + peak / 4 + VP_CACHE_ALLOWANCE ||
           cache->unearned_bytes > VP_CACHE_ALLOWANCE ||
           cache->idle_bytes > vp_max(VP_CACHE_ALLOWANCE, makes_way ? 0 : pressure->device_free);
}

struct vp_cache_entry *vp_cache_surplus(const struct vp_cache *cache,
                                        const struct vp_cache_pressure *pressure)
{
    struct vp_cache_entry *oldest = cache->by_age;
    if (oldest && pressure->now - oldest->idle_since >= cache->decay)
        return oldest;
    /* The largest makes the most room for the price of one later miss. */
    return holds_too_much(cache, pressure) ? vp_cache_largest(cache) : NULL;
}

const char *vp_cache_first_violation(const struct vp_cache *cache)
{
    uint64_t aged = 0, binned = 0, unearned = 0;
    const struct vp_cache_entry *entry;
    for (entry = cache->by_age; entry; entry = entry->newer) {
        aged += entry->capacity;
        unearned += is_earned(entry, entry->idle_since) ? 0 : entry->capacity;
    }
    for (size_t bin = next_used_bin(cache, 0); bin != NO_BIN;
         bin = bin + 1 < VP_CACHE_BINS ? next_used_bin(cache, bin + 1) : NO_BIN) {
        if (!cache->bins[bin].idle)
            return "an empty bin is marked as used";
        DL_FOREACH (cache->bins[bin].idle, entry) {
            if (bin_of(entry->capacity) != bin)
                return "a block is in the wrong bin";
            binned += entry->capacity;
        }
    }
    if (aged != cache->idle_bytes || binned != cache->idle_bytes)
        return "the lists and idle_bytes disagree";
    if (unearned != cache->unearned_bytes)
        return "unearned_bytes is wrong";
    if (cache->most_idle == VP_CACHE_AUTO && unearned > VP_CACHE_ALLOWANCE)
        return "more than the allowance is idle without having earned it";
    return NULL;
}
