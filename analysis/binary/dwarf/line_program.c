#include "analysis/binary/dwarf/line_program.h"

#include <dwarf.h>

struct program {
	struct cursor in, file_lists;
	unsigned version;
	size_t offset_size;
	const uint8_t *operand_counts; /* of the standard opcodes, from 1 */
	uint8_t instruction_size, line_range, opcode_base;
	int8_t line_base;

	struct line_span state; /* the machine's registers */
	struct line_span row;	/* the last one, whose size the next will tell */
	bool in_sequence, keeping, with_empty, starts_as_statement;
	size_t whole_count; /* how much of `out` is of sequences that have ended */

	bool (*keep)(uint64_t vaddr, const void *context);
	const void *context;
	struct line_spans *out;
};

static const struct line_span initial_state = { .file = 1, .line = 1 };

static struct cursor take_part(struct cursor *c, uint64_t size)
{
	const void *start = cursor_take(c, size, 1);

	return start ? cursor_over(start, size) : (struct cursor){ .bad = true };
}

static bool read_header(struct program *p, struct cursor section)
{
	uint64_t length = cursor_u32(&section);

	p->offset_size = length == UINT32_MAX ? 8 : 4;
	p->in = take_part(&section, p->offset_size == 8 ? cursor_u64(&section) : length);
	p->version = cursor_u16(&p->in);
	if (p->version >= 5)
		cursor_take(&p->in, 2, 1); /* the sizes of an address and a segment selector */

	struct cursor header = take_part(&p->in, cursor_uint(&p->in, p->offset_size));

	p->instruction_size = cursor_u8(&header);
	if (p->version >= 4)
		cursor_u8(&header); /* operations per VLIW instruction */
	p->state.is_statement = p->starts_as_statement = cursor_u8(&header);
	p->line_base = (int8_t)cursor_u8(&header);
	p->line_range = cursor_u8(&header);
	p->opcode_base = cursor_u8(&header);
	p->operand_counts = cursor_take(&header, (uint64_t)p->opcode_base - 1, 1);
	p->file_lists = header;
	return !header.bad && p->version >= 2 && p->version <= 5 && p->line_range;
}

/* Of several rows at one address, the last describes the instruction. */
static void add_row(struct program *p)
{
	uint64_t size = p->state.vaddr - p->row.vaddr;

	if (!p->in_sequence) {
		p->keeping = p->keep(p->state.vaddr, p->context);
	} else if (p->keeping && p->state.vaddr >= p->row.vaddr && (size || p->with_empty) && size <= UINT32_MAX) {
		p->row.size = (uint32_t)size;
		vec_push(p->out, p->row);
	}
	p->in_sequence = true;
	p->row = p->state;
	p->state.discriminator = 0;
}

static void run_extended(struct program *p)
{
	struct cursor operation = take_part(&p->in, cursor_uleb(&p->in));

	switch (cursor_u8(&operation)) {
	case DW_LNE_end_sequence:
		add_row(p);
		p->in_sequence = false;
		p->whole_count = p->out->count;
		p->state = initial_state;
		p->state.is_statement = p->starts_as_statement;
		break;
	case DW_LNE_set_address:
		p->state.vaddr = cursor_uint(&operation, MIN(operation.left, sizeof(uint64_t)));
		break;
	case DW_LNE_set_discriminator:
		p->state.discriminator = (uint32_t)cursor_uleb(&operation);
		break;
	default:
		break;
	}
}

static uint64_t special_advance(const struct program *p, unsigned opcode)
{
	return (uint64_t)((opcode - p->opcode_base) / p->line_range) * p->instruction_size;
}

static void run_standard(struct program *p, unsigned opcode)
{
	switch (opcode) {
	case DW_LNS_copy:
		add_row(p);
		break;
	case DW_LNS_advance_pc:
		p->state.vaddr += cursor_uleb(&p->in) * p->instruction_size;
		break;
	case DW_LNS_advance_line:
		p->state.line += (uint32_t)cursor_sleb(&p->in);
		break;
	case DW_LNS_set_file:
		p->state.file = (uint32_t)cursor_uleb(&p->in);
		break;
	case DW_LNS_set_column:
		p->state.column = (uint32_t)cursor_uleb(&p->in);
		break;
	case DW_LNS_negate_stmt:
		p->state.is_statement = !p->state.is_statement;
		break;
	case DW_LNS_const_add_pc:
		p->state.vaddr += special_advance(p, UINT8_MAX);
		break;
	case DW_LNS_fixed_advance_pc:
		p->state.vaddr += cursor_u16(&p->in);
		break;
	default:
		for (unsigned i = 0; i < p->operand_counts[opcode - 1]; i++)
			cursor_uleb(&p->in);
	}
}

void line_program_run(struct cursor section, bool (*keep)(uint64_t vaddr, const void *context), const void *context,
		      bool with_empty, struct line_spans *out)
{
	struct program p = {
		.state = initial_state,
		.whole_count = out->count,
		.keep = keep,
		.context = context,
		.with_empty = with_empty,
		.out = out,
	};

	if (!read_header(&p, section))
		return;
	while (p.in.left && !p.in.bad) {
		unsigned opcode = cursor_u8(&p.in);

		if (opcode == 0) {
			run_extended(&p);
		} else if (opcode < p.opcode_base) {
			run_standard(&p, opcode);
		} else {
			p.state.vaddr += special_advance(&p, opcode);
			p.state.line += (uint32_t)p.line_base + (opcode - p.opcode_base) % p.line_range;
			add_row(&p);
		}
	}
	out->count = p.whole_count;
}

/* A directory or a file, as the header lists it. */
struct entry {
	const char *path;
	uint64_t directory;
};

DEFINE_VEC(entries, struct entry)

/* Sets the entry's path if the field is a string, and its directory if it is a number. */
static struct entry read_field(struct program *p, const struct dwarf_image *image, uint64_t form)
{
	struct cursor *c = &p->file_lists, text;

	switch (form) {
	case DW_FORM_string:
		return (struct entry){ cursor_string(c) };
	case DW_FORM_strp:
	case DW_FORM_line_strp:
		text = dwarf_image_section(image, form == DW_FORM_strp ? ".debug_str" : ".debug_line_str",
					   cursor_uint(c, p->offset_size));
		return (struct entry){ (const char *)text.pos };
	case DW_FORM_udata:
		return (struct entry){ .directory = cursor_uleb(c) };
	case DW_FORM_data1:
		return (struct entry){ .directory = cursor_u8(c) };
	case DW_FORM_data2:
		return (struct entry){ .directory = cursor_u16(c) };
	case DW_FORM_data4:
		return (struct entry){ .directory = cursor_u32(c) };
	case DW_FORM_data8:
		return (struct entry){ .directory = cursor_u64(c) };
	case DW_FORM_data16:
	case DW_FORM_block:
		cursor_take(c, form == DW_FORM_block ? cursor_uleb(c) : 16, 1);
		break;
	default:
		c->bad = true;
	}
	return (struct entry){ 0 };
}

/* In DWARF 5 a list begins with the kind and form of each field of its entries. */
static void read_list(struct program *p, const struct dwarf_image *image, struct entries *out)
{
	struct cursor *c = &p->file_lists;
	const unsigned fields = cursor_u8(c);
	const struct cursor formats = *c;

	for (unsigned i = 0; i < 2 * fields; i++)
		cursor_uleb(c);
	for (uint64_t left = cursor_uleb(c); left && !c->bad; left--) {
		struct cursor format = formats;
		struct entry entry = { 0 };

		for (unsigned i = 0; i < fields; i++) {
			const uint64_t kind = cursor_uleb(&format);
			const struct entry field = read_field(p, image, cursor_uleb(&format));

			if (kind == DW_LNCT_path)
				entry.path = field.path;
			else if (kind == DW_LNCT_directory_index)
				entry.directory = field.directory;
		}
		c->bad |= !entry.path;
		if (!c->bad)
			vec_push(out, entry);
	}
}

/* Before DWARF 5 a list counts from 1 and ends with an empty string. */
static void read_old_list(struct cursor *c, bool of_files, struct entries *out)
{
	vec_push(out, { of_files ? NULL : "" });
	for (const char *path; *(path = cursor_string(c));) {
		vec_push(out, { path, of_files ? cursor_uleb(c) : 0 });
		if (of_files) {
			cursor_uleb(c); /* its time */
			cursor_uleb(c); /* its size */
		}
	}
}

struct line_files line_program_files(const struct dwarf_image *image, uint64_t offset)
{
	CLEANUP(entries_clear) struct entries directories = { 0 }, files = { 0 };
	struct line_files result = { .top = "" };
	struct program p = { 0 };

	if (!read_header(&p, dwarf_image_section(image, ".debug_line", offset)))
		return result;
	if (p.version >= 5) {
		read_list(&p, image, &directories);
		read_list(&p, image, &files);
	} else {
		read_old_list(&p.file_lists, false, &directories);
		read_old_list(&p.file_lists, true, &files);
	}
	if (directories.count)
		result.top = directories.items[0].path;
	vec_reserve(&result, files.count);
	vec_each(file, &files) {
		if (file->directory && file->directory >= directories.count)
			break;
		vec_push(&result, { file->directory ? directories.items[file->directory].path : "", file->path });
	}
	return result;
}
