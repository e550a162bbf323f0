/* The entries of .eh_frame and .debug_frame. libdw splits them but has no call that lists their addresses. */
#include <dwarf.h>
#include <elfutils/libdw.h>

#include "analysis/binary/elf/internal.h"
#include "common/base/cursor.h"

#define FORMAT_MASK 0x0f

struct frame_table {
	const struct elf_file *file;
	struct bytes bytes;
	uint64_t vaddr;
	bool is_debug;
};

/* What a CIE says of the FDEs that refer to it. */
struct frame_rules {
	uint8_t encoding; /* DW_EH_PE_omit if they cannot be read */
	bool has_data;	  /* before their instructions */
	struct unwind_entry shared;
};

static bool is_64_bit(const struct elf_file *file)
{
	return file->header.e_ident[EI_CLASS] == ELFCLASS64;
}

static uint64_t take_number(const struct elf_file *file, struct cursor *c, uint8_t encoding)
{
	switch (encoding & FORMAT_MASK) {
	case DW_EH_PE_absptr:
		return is_64_bit(file) ? cursor_u64(c) : cursor_u32(c);
	case DW_EH_PE_uleb128:
		return cursor_uleb(c);
	case DW_EH_PE_udata2:
		return cursor_u16(c);
	case DW_EH_PE_udata4:
		return cursor_u32(c);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)cursor_u16(c);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)cursor_u32(c);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(c);
	default:
		c->bad = true;
		return 0;
	}
}

/* `here` is the link-time address of the cursor. */
static uint64_t take_address(const struct elf_file *file, struct cursor *c, uint8_t encoding, uint64_t here)
{
	uint64_t address = take_number(file, c, encoding);

	if ((encoding & ~FORMAT_MASK) == DW_EH_PE_pcrel)
		address += here;
	else if (encoding & ~FORMAT_MASK)
		c->bad = true;
	return is_64_bit(file) ? address : (uint32_t)address;
}

/* Nothing gives the table's size here: it ends at its terminator, or with its segment. */
static void load_through_header(struct frame_table *table, const GElf_Phdr *header)
{
	elf_file_read(table->file, header->p_offset, MIN(header->p_filesz, 16), &table->bytes);

	struct cursor c = cursor_over(table->bytes.items, table->bytes.count);
	uint8_t version = cursor_u8(&c);
	uint8_t encoding = cursor_u8(&c);

	cursor_u16(&c); /* the encodings of the search table */
	table->vaddr = take_address(table->file, &c, encoding, header->p_vaddr + 4);
	elf_file_load(table->file, table->vaddr, version == 1 && !c.bad ? UINT64_MAX : 0, &table->bytes);
}

/* Leaves it empty if there is none that can be read. */
static void load_table(struct frame_table *table)
{
	const GElf_Shdr section = elf_file_read_section(table->file, ".eh_frame", &table->bytes);
	const GElf_Phdr *header = elf_file_find_header(table->file, PT_GNU_EH_FRAME);

	table->vaddr = section.sh_addr;
	if (!section.sh_size && header)
		load_through_header(table, header);
}

static bool read_entry(const struct frame_table *table, Dwarf_Off offset, Dwarf_Off *ret_next, Dwarf_CFI_Entry *ret)
{
	Elf_Data data = { .d_buf = table->bytes.items, .d_size = table->bytes.count, .d_type = ELF_T_BYTE };

	return offset < data.d_size &&
	       dwarf_next_cfi(table->file->header.e_ident, &data, !table->is_debug, offset, ret_next, ret) == 0;
}

static struct frame_rules read_rules(const struct frame_table *table, Dwarf_Off offset)
{
	const struct frame_rules unreadable = { .encoding = DW_EH_PE_omit };
	struct frame_rules rules = { .encoding = DW_EH_PE_absptr };
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (!read_entry(table, offset, &next, &entry) || !dwarf_cfi_cie_p(&entry))
		return unreadable;
	rules.shared = (struct unwind_entry){
		.initial = cursor_over(entry.cie.initial_instructions,
				       (size_t)(entry.cie.initial_instructions_end - entry.cie.initial_instructions)),
		.code_factor = entry.cie.code_alignment_factor,
		.data_factor = entry.cie.data_alignment_factor,
		.return_register = entry.cie.return_address_register,
	};
	rules.has_data = entry.cie.augmentation[0] == 'z';
	if (!rules.has_data)
		return entry.cie.augmentation[0] ? unreadable : rules;

	struct cursor c = cursor_over(entry.cie.augmentation_data, entry.cie.augmentation_data_size);

	for (const char *letter = entry.cie.augmentation + 1; *letter && !c.bad; letter++) {
		if (*letter == 'R')
			rules.encoding = cursor_u8(&c);
		else if (*letter == 'L')
			cursor_u8(&c);
		else if (*letter == 'P')
			take_number(table->file, &c, cursor_u8(&c));
		else if (*letter == 'S')
			rules.shared.signal_frame = true;
		else if (*letter != 'B' && *letter != 'G') /* AArch64's flags, which have no data */
			return unreadable;
	}
	return c.bad ? unreadable : rules;
}

static void walk(const struct frame_table *table, void (*visit)(const struct unwind_entry *entry, void *context),
		 void *context)
{
	struct frame_rules rules = { .encoding = DW_EH_PE_omit };
	Dwarf_Off rules_offset = UINT64_MAX, next;
	Dwarf_CFI_Entry entry;

	for (Dwarf_Off offset = 0; read_entry(table, offset, &next, &entry); offset = next) {
		if (dwarf_cfi_cie_p(&entry) || entry.fde.start > entry.fde.end)
			continue;
		if (entry.fde.CIE_pointer != rules_offset) {
			rules_offset = entry.fde.CIE_pointer;
			rules = read_rules(table, rules_offset);
		}

		struct cursor c = cursor_over(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start));
		struct unwind_entry *found = &rules.shared;

		found->vaddr = take_address(table->file, &c, rules.encoding,
					    table->vaddr + (uint64_t)(c.pos - table->bytes.items));
		found->size = take_number(table->file, &c, rules.encoding);
		found->instructions = c;
		if (rules.has_data)
			cursor_take(&found->instructions, cursor_uleb(&found->instructions), 1);
		if (!c.bad && extent_is_valid(found->vaddr, found->size))
			visit(found, context);
	}
}

void elf_file_walk_unwind(const struct elf_file *file, void (*visit)(const struct unwind_entry *entry, void *context),
			  void *context)
{
	struct frame_table table = { .file = file };

	load_table(&table);
	walk(&table, visit, context);
	bytes_clear(&table.bytes);
}

void elf_file_walk_debug_frame(const struct elf_file *file,
			       void (*visit)(const struct unwind_entry *entry, void *context), void *context)
{
	struct frame_table table = { .file = file, .is_debug = true };

	if (elf_append_sections(file->fd, file->elf, ".debug_frame", &table.bytes) ||
	    (file->debug && elf_append_sections(file->debug_fd, file->debug, ".debug_frame", &table.bytes)))
		walk(&table, visit, context);
	bytes_clear(&table.bytes);
}
