#include "analysis/binary/dwarf/line_program.h"

#include <dwarf.h>

#include "common/base/cursor.h"

struct program {
	struct cursor in;
	const uint8_t *operand_counts; /* of the standard opcodes, from 1 */
	uint8_t instruction_size, line_range, opcode_base;
	int8_t line_base;

	struct line_span state; /* the machine's registers */
	struct line_span row;	/* the last one, whose size the next will tell */
	bool in_sequence, keeping;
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

/* A signed LEB128, modulo 2^32. */
static uint32_t read_line_step(struct cursor *c)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint64_t byte = cursor_u8(c);

		value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			return (uint32_t)(value - ((byte & 0x40) << shift << 1));
	}
	c->bad = true;
	return 0;
}

static bool read_header(struct program *p, struct cursor section)
{
	uint64_t length = cursor_u32(&section);
	size_t offset_size = length == UINT32_MAX ? 8 : 4;

	p->in = take_part(&section, offset_size == 8 ? cursor_u64(&section) : length);

	unsigned version = cursor_u16(&p->in);

	if (version >= 5)
		cursor_take(&p->in, 2, 1); /* the sizes of an address and a segment selector */

	struct cursor header = take_part(&p->in, cursor_uint(&p->in, offset_size));

	p->instruction_size = cursor_u8(&header);
	cursor_take(&header, version >= 4 ? 2 : 1, 1); /* operations per VLIW instruction, and default_is_stmt */
	p->line_base = (int8_t)cursor_u8(&header);
	p->line_range = cursor_u8(&header);
	p->opcode_base = cursor_u8(&header);
	p->operand_counts = cursor_take(&header, (uint64_t)p->opcode_base - 1, 1);
	return !header.bad && version >= 2 && version <= 5 && p->line_range;
}

/* Of several rows at one address, the last describes the instruction. */
static void add_row(struct program *p)
{
	uint64_t size = p->state.vaddr - p->row.vaddr;

	if (!p->in_sequence) {
		p->keeping = p->keep(p->state.vaddr, p->context);
	} else if (p->keeping && p->state.vaddr > p->row.vaddr && size <= UINT32_MAX) {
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
		p->state.line += read_line_step(&p->in);
		break;
	case DW_LNS_set_file:
		p->state.file = (uint32_t)cursor_uleb(&p->in);
		break;
	case DW_LNS_set_column:
		p->state.column = (uint32_t)cursor_uleb(&p->in);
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

void line_program_run(const void *data, size_t size, bool (*keep)(uint64_t vaddr, const void *context),
		      const void *context, struct line_spans *out)
{
	struct program p = {
		.state = initial_state,
		.whole_count = out->count,
		.keep = keep,
		.context = context,
		.out = out,
	};

	if (!read_header(&p, cursor_over(data, size)))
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
