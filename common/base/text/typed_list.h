/* Lists as people type them: a b, a,b, a;b, a|b, /a:/b, [a, b] or ["a b", "c"]. Items may be globs. */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"

/* Appends the items. What cannot be read in just one way fails with -EUSAGE, and may leave some behind. */
int typed_list_split(const char *text, struct strings *items, struct error *err);
/* The text that splits into these items, which must not be empty or hold both kinds of quote. The caller frees it. */
char *typed_list_join(const struct strings *items);
