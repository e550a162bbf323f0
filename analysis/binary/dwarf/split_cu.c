#include "analysis/binary/dwarf/split_cu.h"

#include <dwarf.h>

static Dwarf_Attribute *either(Dwarf_Die *die, unsigned standard, unsigned gnu, Dwarf_Attribute *ret)
{
	return dwarf_attr(die, standard, ret) ?: dwarf_attr(die, gnu, ret);
}

const char *split_cu_name(Dwarf_Die *skeleton)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(either(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
}

static struct cursor from_offset(struct cursor section, uint64_t offset)
{
	cursor_take(&section, offset, 1);
	return section;
}

static struct cursor share_of(const struct debug_info *info, const char *name, Dwarf_Attribute *base)
{
	Dwarf_Word offset;

	return dwarf_image_section(debug_info_image(info), name, dwarf_formudata(base, &offset) == 0 ? offset : 0);
}

int split_cu_open(const struct debug_info *info, struct split_files *files, Dwarf_Die *skeleton, struct split_cu *ret)
{
	struct split_cu cu = { 0 };
	Dwarf_Attribute attribute;
	const char *directory = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
	uint64_t id;

	if (dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL) != 0)
		return -ENOENT;

	int r = split_files_find(files, id, directory ?: "", split_cu_name(skeleton) ?: "", &cu.image);
	if (r < 0)
		return r;
	if (dwarf_cu_info(cu.image.cu.cu, &cu.version, NULL, NULL, NULL, NULL, &cu.address_size, &cu.offset_size) !=
		    0 ||
	    (cu.address_size != 4 && cu.address_size != 8)) {
		split_image_clear(&cu.image);
		return -ESTALE;
	}
	if (dwarf_lowpc(skeleton, &cu.base_vaddr) != 0)
		cu.base_vaddr = 0;
	cu.addresses =
		share_of(info, ".debug_addr", either(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &attribute));
	cu.old_ranges = share_of(info, ".debug_ranges", dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &attribute));
	*ret = cu;
	return 0;
}

static struct cursor value_of(const struct split_cu *cu, const Dwarf_Attribute *attribute)
{
	const struct bytes *image = &cu->image.sections.bytes;

	return from_offset(cursor_over(image->items, image->count),
			   (uintptr_t)attribute->valp - (uintptr_t)image->items);
}

/* Spoils `from`, which gave the index, if the table has no such entry. */
static uint64_t address_at(const struct split_cu *cu, uint64_t index, struct cursor *from)
{
	struct cursor table = cu->addresses;

	cursor_take(&table, index, cu->address_size);

	const uint64_t address = cursor_uint(&table, cu->address_size);

	from->bad |= table.bad;
	return address;
}

/* False if the attribute is of another class, or damaged. */
static bool read_address(const struct split_cu *cu, const Dwarf_Attribute *attribute, uint64_t *ret)
{
	struct cursor value = value_of(cu, attribute);

	if (attribute->form == DW_FORM_addrx || attribute->form == DW_FORM_GNU_addr_index)
		*ret = address_at(cu, cursor_uleb(&value), &value);
	else if (attribute->form >= DW_FORM_addrx1 && attribute->form <= DW_FORM_addrx4)
		*ret = address_at(cu, cursor_uint(&value, attribute->form - DW_FORM_addrx1 + 1), &value);
	else
		return false;
	return !value.bad;
}

static bool walk_old_list(const struct split_cu *cu, struct cursor list, range_visitor *visit, void *context)
{
	const uint64_t new_base = cu->address_size == 8 ? UINT64_MAX : UINT32_MAX;

	for (uint64_t base = cu->base_vaddr;;) {
		const uint64_t start = cursor_uint(&list, cu->address_size), end = cursor_uint(&list, cu->address_size);

		if (list.bad || (!start && !end))
			return !list.bad;
		if (start == new_base)
			base = end;
		else
			visit(base + start, base + end, context);
	}
}

/* A .dwo file is never relocated, so the entries that hold an address itself cannot occur. */
static bool walk_list(const struct split_cu *cu, struct cursor list, range_visitor *visit, void *context)
{
	for (uint64_t base = cu->base_vaddr, start, end;;) {
		switch (cursor_u8(&list)) {
		case DW_RLE_base_addressx:
			base = address_at(cu, cursor_uleb(&list), &list);
			continue;
		case DW_RLE_startx_endx:
			start = address_at(cu, cursor_uleb(&list), &list);
			end = address_at(cu, cursor_uleb(&list), &list);
			break;
		case DW_RLE_startx_length:
			start = address_at(cu, cursor_uleb(&list), &list);
			end = start + cursor_uleb(&list);
			break;
		case DW_RLE_offset_pair:
			start = base + cursor_uleb(&list);
			end = base + cursor_uleb(&list);
			break;
		case DW_RLE_end_of_list:
			return !list.bad;
		default:
			return false;
		}
		if (!list.bad)
			visit(start, end, context);
	}
}

static struct cursor find_list(const struct split_cu *cu, const Dwarf_Attribute *attribute)
{
	const struct cursor lists = dwarf_image_section(&cu->image.sections, ".debug_rnglists.dwo", 0);
	struct cursor value = value_of(cu, attribute);

	if (attribute->form != DW_FORM_rnglistx)
		return from_offset(cu->version < 5 ? cu->old_ranges : lists, cursor_uint(&value, cu->offset_size));

	const struct cursor after_header = from_offset(lists, cu->offset_size == 8 ? 20 : 12);
	struct cursor offsets = after_header;

	cursor_take(&offsets, cursor_uleb(&value), cu->offset_size);

	const uint64_t offset = cursor_uint(&offsets, cu->offset_size);

	return offsets.bad ? offsets : from_offset(after_header, offset);
}

static bool walk_whole(Dwarf_Die *die, range_visitor *visit, void *context)
{
	Dwarf_Addr base, start, end;
	ptrdiff_t next = 0;

	while ((next = dwarf_ranges(die, next, &base, &start, &end)) > 0)
		visit(start, end, context);
	return next == 0;
}

bool split_cu_ranges(const struct split_cu *cu, Dwarf_Die *die, range_visitor *visit, void *context)
{
	Dwarf_Attribute low, high, list;
	uint64_t start, end;

	if (!cu)
		return walk_whole(die, visit, context);
	if (!dwarf_attr(die, DW_AT_low_pc, &low) || !dwarf_attr(die, DW_AT_high_pc, &high))
		return !dwarf_attr(die, DW_AT_ranges, &list) ||
		       (cu->version < 5 ? walk_old_list : walk_list)(cu, find_list(cu, &list), visit, context);
	if (!read_address(cu, &low, &start))
		return false;
	if (read_address(cu, &high, &end))
		visit(start, end, context);
	else if (dwarf_formudata(&high, &end) == 0)
		visit(start, start + end, context);
	else
		return false;
	return true;
}
