/*
 * What the store keeps of a binary so that reports outlive the file: code segments, code sections and functions.
 * Names are raw bytes as linked: demangle them and make them inert on the way out.
 */
#pragma once

#include "analysis/binary/sorted.h"
#include "common/base/error.h"
#include "common/model/identify.h"
#include "common/model/profile.h"

/* Limits, each far above the largest real programs. What passes them is left out. */
#define LAYOUT_SECTIONS_MAX (64 * KIB) /* and as many segments */
#define LAYOUT_FUNCTIONS_MAX (16 * MIB)
#define LAYOUT_STRINGS_MAX GIB

/* Holds for every segment, section and function: it is not empty and its end does not wrap. */
static inline bool extent_is_valid(uint64_t start, uint64_t size)
{
	return start + size > start;
}

/* An executable PT_LOAD. */
struct segment {
	uint64_t file_offset, vaddr, size;
};

/* A non-empty executable section. */
struct section {
	uint64_t vaddr, size;
	uint32_t name; /* an offset into `strings` */
};

struct function {
	uint64_t vaddr;
	uint32_t size;
	uint32_t name; /* an offset into `strings`; 0 is the empty name of a function known only by its bounds */
};

struct layout {
	uint16_t machine;		/* EM_*, or 0 if the file was never seen */
	uint64_t hot_start, hot_end;	/* BOLT's hot text, or 0 and 0 */
	VEC(struct segment) segments;	/* by file offset. None: addresses are used as they are */
	VEC(struct section) sections;	/* by address */
	VEC(struct function) functions; /* by address, never overlapping */
	struct bytes strings;
};

/* An empty layout, which also stands for a binary whose file was never seen. */
struct layout *layout_new(void);
void layout_free(struct layout *layout);
DEFINE_CLEANUP(struct layout *, layout_free)

/* Return the copy's offset: 0, the empty name, once the strings are full. */
uint32_t layout_add_string(struct layout *layout, const char *text);
uint32_t string_table_add(struct bytes *strings, const char *text, size_t length);

static inline const char *layout_string(const struct layout *layout, uint32_t offset)
{
	return (const char *)layout->strings.items + offset;
}

/* NULL if no function covers the address. O(log n). */
const struct function *layout_find_function(const struct layout *layout, uint64_t vaddr);
const struct section *layout_find_section(const struct layout *layout, uint64_t vaddr);
/* The first segment that holds the address, or NULL. O(n). */
const struct segment *layout_find_segment(const struct layout *layout, uint64_t vaddr);
/* The end of the section that holds the address (without sections: the segment), or 0 if it is not in code. */
uint64_t layout_code_end(const struct layout *layout, uint64_t vaddr);
/* Whether it is in a PLT section. The linker's stubs are not optimized from a profile. */
bool layout_is_stub(const struct layout *layout, const struct function *function);
/* For people: demangled, or "fn_1a2b0" after its address if it has no name. The caller frees it. */
char *layout_function_label(const struct layout *layout, const struct function *function);

/* The link-time address of a file offset. */
uint64_t layout_address_of(const struct layout *layout, uint64_t offset);
/* Turns the profile's file offsets into link-time addresses, in place. No count is lost. */
void layout_translate(const struct layout *layout, struct profile *profile);

/* The stored form, versioned and compressed. Decoding checks everything, since snapshots come from other hosts. */
void layout_encode(const struct layout *layout, struct bytes *out);
int layout_decode(const void *data, size_t size, struct layout **ret, struct error *err);
