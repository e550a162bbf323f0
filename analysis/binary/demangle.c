#include "analysis/binary/demangle.h"

#include <setjmp.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <libiberty/demangle.h>

#include "common/vec.h"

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

static bool demangle_into(struct sink *sink, const char *mangled)
{
	if (setjmp(sink->too_long))
		return false;
	/* Rust first: its legacy names are valid C++ names too. */
	if (rust_demangle_callback(mangled, 0, sink_append, sink))
		return true;
	sink->text.count = 0;
	/* The library's own limit refuses real names of over 1 KiB. MANGLED_NAME_MAX bounds the stack instead. */
	return cplus_demangle_v3_callback(mangled, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, sink_append, sink);
}

char *demangle(const char *name)
{
	size_t length = strcspn(name, "@");

	if (name[0] != '_' || length > MANGLED_NAME_MAX)
		return xstrdup(name);

	CLEANUP(freep) char *mangled = xstrndup(name, length);
	struct sink sink = { 0 };

	if (!demangle_into(&sink, mangled) || !sink.text.count) {
		bytes_clear(&sink.text);
		return xstrdup(name);
	}
	bytes_append(&sink.text, name + length, strlen(name + length) + 1);
	return (char *)sink.text.items;
}
