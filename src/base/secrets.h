/* Masks what looks like a secret in a command line, for the library and the command alike. It
 * neither allocates nor follows the locale. */
#ifndef VP_BASE_SECRETS_H
#define VP_BASE_SECRETS_H

#include "base/secret_words.h"
#include "base/text.h"

#define VP_MASK "***"
#define VP_MOST_COMMAND_BYTES 16384 /* that are recorded, with a NUL after each word */
#define VP_MOST_TEXT_BYTES 256      /* of a mark or a name */

/* The capacity that is always enough for text of so many bytes. */
#define VP_MASKED_BYTES(length) (3 * (size_t)(length) + sizeof VP_MASK)
#define VP_MASKED_TEXT_BYTES VP_MASKED_BYTES(VP_MOST_TEXT_BYTES)

/* What the words so far say about the next. It starts as zeros. */
struct vp_masker {
    enum vp_secrecy secrecy; /* of the option whose value it is */
    bool expects_key, expects_user, expects_script;
    bool has_begun;
};

/* Adds the next word of a command line. `is_cut` says that the word went on, unseen. */
void vp_mask_word(struct vp_masker *masker, const char *word, bool is_cut, struct vp_text *out);

/* The same for the first VP_MOST_TEXT_BYTES of text that stands alone. Returns `masked`. */
const char *vp_mask_text(const char *text, char masked[static VP_MASKED_TEXT_BYTES]);

#endif
