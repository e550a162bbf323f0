#include "analysis/binary/symbol_name.h"

#include "analysis/binary/demangle.h"
#include "common/base/map.h"

#define DIGITS "0123456789"

enum suffix_kind {
	SUFFIX_UNKNOWN,
	SUFFIX_COPY,
	SUFFIX_COLD,
	SUFFIX_RENAMING,
	SUFFIX_NEUTRAL,
};

/* Each may be followed by numbers. A final * stands for any letters. */
static const struct {
	const char *word;
	enum suffix_kind kind;
} suffixes[] = {
	{ "cold", SUFFIX_COLD },	 { "warm", SUFFIX_COLD },	{ "eh", SUFFIX_COLD },
	{ "__part", SUFFIX_COLD },	 { "part", SUFFIX_COPY },	{ "isra", SUFFIX_COPY },
	{ "constprop", SUFFIX_COPY },	 { "clone", SUFFIX_COPY },	{ "specialized", SUFFIX_COPY },
	{ "argprom", SUFFIX_COPY },	 { "argelim", SUFFIX_COPY },	{ "retelim", SUFFIX_COPY },
	{ "memprof", SUFFIX_COPY },	 { "simdclone", SUFFIX_COPY },	{ "_omp_fn", SUFFIX_COPY },
	{ "_omp_cpyfn", SUFFIX_COPY },	 { "_loopfn", SUFFIX_COPY },	{ "omp_outlined*", SUFFIX_COPY },
	{ "resolver", SUFFIX_COPY },	 { "ifunc", SUFFIX_COPY },	{ "default", SUFFIX_COPY },
	{ "arch_*", SUFFIX_COPY },	 { "avx*", SUFFIX_COPY },	{ "sse*", SUFFIX_COPY },
	{ "_M*", SUFFIX_COPY },		 { "cfi", SUFFIX_COPY },	{ "llvm", SUFFIX_RENAMING },
	{ "lto_priv", SUFFIX_RENAMING }, { "__uniq", SUFFIX_RENAMING }, { "localalias", SUFFIX_NEUTRAL },
};

static enum suffix_kind suffix_kind(const char *word, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		const size_t fixed = strcspn(suffixes[i].word, "*");

		if ((suffixes[i].word[fixed] ? length >= fixed : length == fixed) &&
		    memcmp(word, suffixes[i].word, fixed) == 0)
			return suffixes[i].kind;
	}
	return SUFFIX_UNKNOWN;
}

/* Passes each ".123". */
static const char *skip_numbers(const char *at)
{
	for (size_t digits; *at == '.' && (digits = strspn(at + 1, DIGITS)); at += 1 + digits)
		if (at[1 + digits] && at[1 + digits] != '.')
			break;
	return at;
}

/* False at a word that no compiler adds, unless the name is mangled: Go and others have dots in their own names. */
static bool read_suffixes(const char *at, bool mangled, struct symbol_name *name)
{
	while (*at) {
		const bool bare_number = skip_numbers(at) != at;
		const size_t length = bare_number ? 0 : 1 + strcspn(at + 1, ".");
		const enum suffix_kind kind = bare_number ? SUFFIX_RENAMING : suffix_kind(at + 1, length - 1);
		const char *end = skip_numbers(at + length);

		if (kind == SUFFIX_UNKNOWN && !mangled)
			return false;
		/* After a copy's suffix, the number tells copies apart and says nothing of their original. */
		if (kind == SUFFIX_RENAMING && !name->is_copy)
			name->mark = hash_word(name->mark ^ hash_bytes(at, (size_t)(end - at)));
		name->is_renamed |= kind == SUFFIX_RENAMING;
		name->is_copy |= kind == SUFFIX_COPY || kind == SUFFIX_UNKNOWN;
		name->is_cold |= kind == SUFFIX_COLD;
		at = end;
	}
	return true;
}

/* Rust's legacy names are mangled like C++ ones, but have dots among their words, which end in a hash. */
static char *first_suffix(const char *name)
{
	const char *from = name + 1;

	if (starts_with(name, "_ZN"))
		for (const char *hash = name; (hash = strstr(hash, "17h")); hash++)
			if (strspn(hash + 3, DIGITS "abcdef") == 16 && hash[19] == 'E')
				from = hash;
	return strchr(from, '.');
}

bool symbol_name_is_mangled(const char *name)
{
	return starts_with(name, "_Z") || starts_with(name, "_R") || streq(name, "_Dmain") ||
	       (starts_with(name, "_D") && strspn(name + 2, DIGITS));
}

size_t symbol_name_stem_length(const char *name)
{
	for (const char *dot = *name ? first_suffix(name) : NULL; dot; dot = strchr(dot + 1, '.'))
		if (suffix_kind(dot + 1, strcspn(dot + 1, ".")) == SUFFIX_COLD &&
		    read_suffixes(dot, symbol_name_is_mangled(name), &(struct symbol_name){ 0 }))
			return (size_t)(dot - name);
	return strlen(name);
}

/* Passes "h<offset>_" or "v<offset>_<offset>_". NULL if it is neither. */
static char *skip_call_offset(char *at)
{
	if (!at || (*at != 'h' && *at != 'v'))
		return NULL;
	for (int numbers = *at++ == 'v' ? 2 : 1; numbers; numbers--) {
		at += strspn(at, "n" DIGITS);
		if (*at++ != '_')
			return NULL;
	}
	return at;
}

/* Turns the name of a C++ thunk into that of the method it leads to. */
static bool remove_thunk_prefix(char *name)
{
	if (!starts_with(name, "_ZT"))
		return false;

	const char *method = name[3] == 'c' ? skip_call_offset(skip_call_offset(name + 4)) : skip_call_offset(name + 3);

	if (method)
		memmove(name + 2, method, strlen(method) + 1);
	return method;
}

struct symbol_name symbol_name_parse(const char *name)
{
	char *source = xstrndup(name, *name ? 1 + strcspn(name + 1, "@") : 0);
	char *suffix = *source ? first_suffix(source) : NULL;
	struct symbol_name parsed = { 0 };

	if (suffix && read_suffixes(suffix, symbol_name_is_mangled(source), &parsed))
		*suffix = '\0';
	else
		parsed = (struct symbol_name){ 0 };
	parsed.is_copy |= remove_thunk_prefix(source);
	parsed.source = source;
	return parsed;
}

/* C1 to C5, CI1, CI2 and D0 to D5. The same letters elsewhere in a name only cost time. */
static bool may_be_structor(const char *name)
{
	if (!starts_with(name, "_ZN") && !starts_with(name, "_ZZ"))
		return false;
	for (const char *at = name; (at = strpbrk(at, "CD")); at++)
		if ((at[1] >= '0' && at[1] <= '5' && at[2] && strchr("EIB", at[2])) ||
		    (at[0] == 'C' && at[1] == 'I' && at[2] >= '1' && at[2] <= '5'))
			return true;
	return false;
}

uint64_t symbol_name_key(const char *source)
{
	CLEANUP(freep) char *plain = may_be_structor(source) ? demangle(source) : NULL;

	return hash_text(plain ?: source);
}
