#include "analysis/binary/demangle.h"

#include <ctype.h>
#include <setjmp.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <libiberty/demangle.h>

#include "common/base/text/text.h"
#include "common/base/vec.h"

#define D_ESTIMATE_MAX (4 * MIB)

struct sink {
	struct bytes text;
	jmp_buf too_long;
};

/* The demanglers have no way to be told to stop, but they work on the stack and can be jumped out of. */
static void sink_append(const char *piece, size_t size, void *opaque)
{
	struct sink *sink = opaque;

	if (sink->text.count + size > DEMANGLED_NAME_MAX)
		longjmp(sink->too_long, 1);
	bytes_append(&sink->text, piece, size);
}

static bool demangle_rust(struct sink *sink, const char *mangled)
{
	sink->text.count = 0;
	if (setjmp(sink->too_long))
		return false;
	return rust_demangle_callback(mangled, 0, sink_append, sink);
}

/*
 * In Rust's v0 scheme, FG or DG and a number binds that many lifetimes, and libiberty counts through them all, even
 * where it prints nothing. The same letters are harmless in an identifier or a hash. To tell which, spoil each G that
 * has a long number after it: a name that still parses had no such binder.
 */
static bool binds_too_many_lifetimes(struct sink *sink, const char *mangled)
{
	CLEANUP(freep) char *spoiled = xstrdup(mangled);

	for (unsigned char *at = (unsigned char *)spoiled + 1; *at; at++)
		if (*at == 'G' && (at[-1] == 'F' || at[-1] == 'D') && isalnum(at[1]) && isalnum(at[2]))
			*at = 'H';
	return !streq(spoiled, mangled) && !demangle_rust(sink, spoiled);
}

static bool demangle_into(struct sink *sink, const char *mangled)
{
	if (starts_with(mangled, "_R"))
		return !binds_too_many_lifetimes(sink, mangled) && demangle_rust(sink, mangled);
	/* Rust first: its legacy names are valid C++ names too. */
	if (demangle_rust(sink, mangled))
		return true;
	sink->text.count = 0;
	if (setjmp(sink->too_long))
		return false;
	/* The library's own limit refuses real names of over 1 KiB. MANGLED_NAME_MAX bounds the stack instead. */
	return cplus_demangle_v3_callback(mangled, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, sink_append, sink);
}

/*
 * libiberty builds a D name whole, and each reference back to a type can double it. A reference is Q and a distance in
 * letters, of which the last is a small one. What it repeats is at most all that lies between its target and itself.
 */
static bool d_name_may_explode(const char *mangled, size_t length)
{
	CLEANUP(freep) size_t *sizes = xcalloc(length + 1, sizeof(*sizes)); /* the most that each prefix can become */

	for (size_t at = 0; at < length; at++) {
		const char *digit = mangled + at + 1;
		size_t distance = 0;

		sizes[at + 1] = sizes[at] + 1;
		if (mangled[at] != 'Q')
			continue;
		for (; *digit >= 'A' && *digit <= 'Z' && distance <= at; digit++)
			distance = distance * 26 + (size_t)(*digit - 'A');
		distance = *digit >= 'a' && *digit <= 'z' ? distance * 26 + (size_t)(*digit - 'a') : 0;
		if (distance <= at && !isdigit((unsigned char)mangled[at - distance]))
			sizes[at + 1] += sizes[at] - sizes[at - distance];
		if (sizes[at + 1] > D_ESTIMATE_MAX)
			return true;
	}
	return false;
}

/* A suffix such as .part.0 is shown as it is for C++. */
static bool demangle_d(struct sink *sink, const char *mangled)
{
	const size_t length = strcspn(mangled, ".");
	CLEANUP(freep) char *stem = xstrndup(mangled, length);
	CLEANUP(freep) char *plain = d_name_may_explode(stem, length) ? NULL : dlang_demangle(stem, DMGL_DLANG);

	if (!plain || strlen(plain) > DEMANGLED_NAME_MAX)
		return false;
	if (mangled[length])
		text_append(&plain, " [clone %s]", mangled + length);
	bytes_append(&sink->text, plain, strlen(plain));
	return true;
}

char *demangle(const char *name)
{
	size_t length = strcspn(name, "@");

	if (name[0] != '_' || length > MANGLED_NAME_MAX)
		return xstrdup(name);

	CLEANUP(freep) char *mangled = xstrndup(name, length);
	struct sink sink = { 0 };

	if (!(name[1] == 'D' ? demangle_d(&sink, mangled) : demangle_into(&sink, mangled)) || !sink.text.count) {
		bytes_clear(&sink.text);
		return xstrdup(name);
	}
	bytes_append(&sink.text, name + length, strlen(name + length) + 1);
	return (char *)sink.text.items;
}
