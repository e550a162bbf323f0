#include "collector/probes/tracefs/layout.h"

#include <linux/btf.h>

#include "common/base/cursor.h"
#include "common/base/vec.h"

/* How deep anonymous members may nest. */
#define MAX_DEPTH 3

struct type {
	uint32_t name, info;
	struct cursor members;
};

DEFINE_VEC(type_list, struct type)

static bool is_named(struct cursor names, uint32_t name, const char *wanted)
{
	cursor_take(&names, name, 1);
	return streq(cursor_string(&names), wanted);
}

/* The size of what follows a type's common part. */
static size_t detail_bytes(uint32_t info)
{
	switch (BTF_INFO_KIND(info)) {
	case BTF_KIND_INT:
	case BTF_KIND_VAR:
	case BTF_KIND_DECL_TAG:
		return 4;
	case BTF_KIND_ARRAY:
		return 12;
	case BTF_KIND_ENUM:
	case BTF_KIND_FUNC_PROTO:
		return (size_t)BTF_INFO_VLEN(info) * 8;
	case BTF_KIND_STRUCT:
	case BTF_KIND_UNION:
	case BTF_KIND_DATASEC:
	case BTF_KIND_ENUM64:
		return (size_t)BTF_INFO_VLEN(info) * 12;
	default:
		return 0;
	}
}

/* In bits, or -1. */
static int64_t find_member(const struct type_list *types, struct cursor names, struct type type, const char *wanted,
			   int depth)
{
	if (BTF_INFO_KIND(type.info) != BTF_KIND_STRUCT && BTF_INFO_KIND(type.info) != BTF_KIND_UNION)
		return -1;
	for (uint32_t i = 0; i < BTF_INFO_VLEN(type.info); i++) {
		const uint32_t name = cursor_u32(&type.members), id = cursor_u32(&type.members);
		const int64_t bits = BTF_MEMBER_BIT_OFFSET(cursor_u32(&type.members));

		if (is_named(names, name, wanted))
			return bits;
		if (name || !id || id > types->count || depth == MAX_DEPTH)
			continue;

		const int64_t inner = find_member(types, names, types->items[id - 1], wanted, depth + 1);
		if (inner >= 0)
			return bits + inner;
	}
	return -1;
}

static bool find_offset(const struct type_list *types, struct cursor names, const char *structure, const char *member,
			uint32_t *ret)
{
	vec_each(type, types) {
		const int64_t bits =
			is_named(names, type->name, structure) ? find_member(types, names, *type, member, 0) : -1;

		if (bits >= 0) {
			*ret = (uint32_t)(bits / 8);
			return true;
		}
	}
	return false;
}

static struct cursor section(struct cursor file, uint64_t offset, uint32_t bytes)
{
	cursor_take(&file, offset, 1);

	const void *start = cursor_take(&file, bytes, 1);
	return cursor_over(start, start ? bytes : 0);
}

bool uprobe_layout_find(const void *btf, size_t size, struct uprobe_layout *ret)
{
	CLEANUP(type_list_clear) struct type_list types = { 0 };
	const struct cursor file = cursor_over(btf, size);
	struct btf_header header;

	if (size < sizeof(header))
		return false;
	memcpy(&header, btf, sizeof(header));

	const struct cursor names = section(file, (uint64_t)header.hdr_len + header.str_off, header.str_len);
	for (struct cursor c = section(file, (uint64_t)header.hdr_len + header.type_off, header.type_len); c.left;) {
		const uint32_t name = cursor_u32(&c), info = cursor_u32(&c);

		cursor_u32(&c);
		vec_push(&types, { name, info, c });
		if (!cursor_take(&c, detail_bytes(info), 1))
			return false;
	}
	/* During a hit, `vaddr` points to a record that begins with the address of the probe's definition. */
	ret->members[2] = 0;
	return header.magic == BTF_MAGIC && find_offset(&types, names, "task_struct", "utask", &ret->members[0]) &&
	       find_offset(&types, names, "uprobe_task", "vaddr", &ret->members[1]) &&
	       find_offset(&types, names, "trace_uprobe", "offset", &ret->members[3]);
}
