#include "analyze/formats/whole_number.h"

#include <ctype.h>

#define GROUP_DIGITS 3
#define UNICODE_MINUS "\xe2\x88\x92"

static const char not_whole[] = "is not a whole number";
static const char too_large[] = "is too large";

static bool take(struct vp_cell *rest, const char *text)
{
    int length = (int)strlen(text);
    if (rest->length < length || memcmp(rest->text, text, (size_t)length) != 0)
        return false;
    *rest = (struct vp_cell){rest->text + length, rest->length - length};
    return true;
}

static int count_digits(struct vp_cell rest)
{
    int count = 0;
    while (count < rest.length && isdigit((unsigned char)rest.text[count]))
        count++;
    return count;
}

/* False if the number has grown too large. */
static bool take_digits(struct vp_cell *rest, int64_t *number)
{
    for (int left = count_digits(*rest); left; left--, rest->text++, rest->length--) {
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *rest->text - '0', number))
            return false;
    }
    return true;
}

/* Takes a mark that three digits follow. */
static bool take_group_mark(struct vp_cell *rest, const char *mark)
{
    struct vp_cell after = *rest;
    if (!take(&after, mark) || count_digits(after) != GROUP_DIGITS)
        return false;
    *rest = after;
    return true;
}

static const char *group_mark_of(struct vp_cell rest)
{
    /* The last three are a no-break space, a narrow one, and a curly apostrophe. */
    static const char *const marks[] = {
        ",", ".", " ", "'", "_", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99"};
    for (size_t at = 0; at < sizeof marks / sizeof *marks; at++) {
        if (take_group_mark(&rest, marks[at]))
            return marks[at];
    }
    return NULL;
}

/* Where its E is, or 0. */
static int find_exponent(struct vp_cell cell)
{
    int at = 0;
    while (at < cell.length && cell.text[at] && strchr("0123456789.,", cell.text[at]))
        at++;
    return at + 1 < cell.length && tolower((unsigned char)cell.text[at]) == 'e' ? at : 0;
}

/* Spreadsheets round what they show this way, so every digit must be there. */
static const char *read_scientific(struct vp_cell cell, int e_place, int64_t *number)
{
    struct vp_cell rest = {cell.text, e_place};
    struct vp_cell power = {cell.text + e_place + 1, cell.length - e_place - 1};
    int64_t exponent = 0;
    take(&power, "+");
    if (!count_digits(power) || !take_digits(&power, &exponent) || power.length)
        return not_whole;
    bool fits = take_digits(&rest, number);
    if (!take(&rest, "."))
        take(&rest, ",");
    if (count_digits(rest) != rest.length)
        return not_whole;
    if (rest.length < exponent)
        return "has an exponent, so digits may be lost. Save the column as plain whole numbers";
    while (rest.length > exponent && rest.text[rest.length - 1] == '0')
        rest.length--;
    if (rest.length > exponent)
        return not_whole;
    return fits && take_digits(&rest, number) ? NULL : too_large;
}

/* Whether nothing is left but a fraction of zeros. */
static bool ends_whole(struct vp_cell rest, const char *group_mark)
{
    if (group_mark && take(&rest, group_mark))
        return false;
    if (!take(&rest, ".") && !take(&rest, ","))
        return !rest.length;
    while (rest.length && rest.text[rest.length - 1] == '0')
        rest.length--;
    return !rest.length;
}

static const char *read_plain(struct vp_cell cell, char separator, int64_t *number)
{
    int leading = count_digits(cell), groups = 0;
    bool fits = take_digits(&cell, number);
    const char *mark = leading <= GROUP_DIGITS && *number ? group_mark_of(cell) : NULL;
    for (; fits && mark && take_group_mark(&cell, mark); groups++)
        fits = take_digits(&cell, number);
    if (!fits)
        return too_large;
    if (groups == 1 && !cell.length && (*mark == '.' || (*mark == ',' && separator != ',')))
        return "is ambiguous: its mark may be a decimal one or stand for thousands. Save the "
               "column "
               "as plain whole numbers";
    return ends_whole(cell, mark) ? NULL : not_whole;
}

const char *vp_whole_number(struct vp_cell cell, char separator, int64_t *number)
{
    bool is_negative = take(&cell, "-") || take(&cell, UNICODE_MINUS);
    if (!is_negative)
        take(&cell, "+");
    *number = 0;
    if (!count_digits(cell))
        return not_whole;
    int e_place = find_exponent(cell);
    const char *fault =
        e_place ? read_scientific(cell, e_place, number) : read_plain(cell, separator, number);
    if (!fault && is_negative)
        *number = -*number;
    return fault;
}
