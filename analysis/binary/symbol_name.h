/* What compilers add to a function's name when they copy, split or rename it. */
#pragma once

#include "common/base/base.h"

struct symbol_name {
	char *source;	 /* the name without any of it, and without a version. Owned */
	uint64_t mark;	 /* a hash of the suffixes that tell statics of one name apart, such as .lto_priv.1; or 0 */
	bool is_copy;	 /* .part, .isra, a C++ thunk and the like: there may be an original beside it */
	bool is_cold;	 /* a part that its parent jumps to */
	bool is_renamed; /* .llvm, .lto_priv, .__uniq or a number: a static, and the original itself */
};

/* Whether it is a name of C++, Rust or D. */
bool symbol_name_is_mangled(const char *name);
struct symbol_name symbol_name_parse(const char *name);

static inline void symbol_name_clear(struct symbol_name *name)
{
	free(name->source);
}

/* The length of a cold part's name without .cold, .__part.N and the like: its parent's name. Else the whole length. */
size_t symbol_name_stem_length(const char *name);

/* A hash of a source name, the same for all variants of a C++ constructor or destructor. */
uint64_t symbol_name_key(const char *source);
