/* The arithmetic of a reduction in which every rank gives the same elements. */
#include "sim/libraries/nccl.h"

#include <math.h>
#include <string.h>

size_t nccl_type_bytes(int type)
{
    static const unsigned char bytes[NCCL_TYPES] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    return bytes[type];
}

/* A binary floating-point format of 16 bits, by the width of its fraction. */
static double from_short(uint16_t bits, int fraction_bits)
{
    int top = (1 << (15 - fraction_bits)) - 1, exponent = bits >> fraction_bits & top;
    int fraction = bits & ((1 << fraction_bits) - 1), least = 1 - top / 2 - fraction_bits;
    double value = exponent == top ? (fraction ? NAN : INFINITY)
                   : exponent      ? ldexp(fraction + (1 << fraction_bits), least + exponent - 1)
                                   : ldexp(fraction, least);
    return bits >> 15 ? -value : value;
}

/* Positive values are ordered as their bits are, so a search finds the nearest. */
static uint16_t to_short(double value, int fraction_bits)
{
    uint16_t infinity = (uint16_t)(0x7fff >> fraction_bits << fraction_bits), below = 0;
    if (isnan(value))
        return 0x7fff;
    for (uint16_t bit = 0x4000; bit; bit >>= 1)
        if ((below | bit) <= infinity && from_short(below | bit, fraction_bits) <= fabs(value))
            below |= bit;
    if (below < infinity) {
        double low = from_short(below, fraction_bits);
        /* Within one exponent the values are evenly spaced, also up to infinity. */
        double step =
            from_short(below | 1, fraction_bits) - from_short(below & 0x7ffe, fraction_bits);
        double excess = 2 * (fabs(value) - low);
        below += excess > step || (excess == step && below & 1);
    }
    return signbit(value) ? below | 0x8000 : below;
}

static double reduce_real(double value, int op, int ranks)
{
    if (op == NCCL_SUM)
        return value * ranks;
    double product = 1;
    for (; ranks; ranks >>= 1) {
        product *= ranks & 1 ? value : 1;
        value *= value;
    }
    return product;
}

/* The low bytes of the result are right for every width and sign. */
static uint64_t reduce_integer(uint64_t value, int op, int ranks)
{
    if (op == NCCL_SUM)
        return value * (uint64_t)ranks;
    uint64_t product = 1;
    for (; ranks; ranks >>= 1, value *= value)
        product *= ranks & 1 ? value : 1;
    return product;
}

void nccl_reduce_twins(void *elements, size_t count, int type, int op, int ranks)
{
    size_t bytes = nccl_type_bytes(type);
    uint64_t previous = 0, result = 0; /* what was never computed is one value over and over */
    for (unsigned char *at = elements; count--; at += bytes) {
        union {
            uint64_t integer;
            uint16_t half;
            float single;
            double real;
        } element = {0};
        memcpy(&element, at, bytes); /* little-endian, as every CUDA host is */
        if (element.integer == previous) {
            memcpy(at, &result, bytes);
            continue;
        }
        previous = element.integer;
        int fraction_bits = type == NCCL_FLOAT16 ? 10 : 7;
        if (type < NCCL_FLOAT16)
            element.integer = reduce_integer(element.integer, op, ranks);
        else if (type == NCCL_FLOAT32)
            element.single = (float)reduce_real(element.single, op, ranks);
        else if (type == NCCL_FLOAT64)
            element.real = reduce_real(element.real, op, ranks);
        else if (type == NCCL_FLOAT16 || type == NCCL_BFLOAT16)
            element.half = to_short(reduce_real(from_short(element.half, fraction_bits), op, ranks),
                                    fraction_bits);
        result = element.integer;
        memcpy(at, &result, bytes);
    }
}
