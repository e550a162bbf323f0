/*
 * The inside of struct elf_file, for the analyses that read more of a binary than its layout.
 * Nothing is mapped: libelf reads with pread and keeps what it has read, so a file that shrinks only fails a call.
 */
#pragma once

#include <gelf.h>

#include "analysis/binary/elf/split_source.h"
#include "analysis/binary/layout.h"
#include "common/base/cursor.h"

/* No table that we read whole is larger. */
#define ELF_TABLE_MAX GIB

struct elf_file {
	int fd, debug_fd, common_fd;
	uint64_t size; /* when it was opened */
	Elf *elf;
	Elf *debug;  /* the verified separate debug file, or NULL */
	Elf *common; /* the verified common file of dwz, or NULL */
	GElf_Ehdr header;
	VEC(GElf_Phdr) program_headers;
	VEC(struct segment) segments; /* as in a layout; all lie within the file */
	char *build_id, *debuglink;
	char *found_at; /* the inert path at which the client has it, or NULL */
	uint32_t debuglink_crc;
	struct code_hash *code_hash; /* under way or finished, or NULL */

	split_source *ask_split; /* or NULL */
	void *split_provider;
	char *split_path;

	Elf *mini; /* see elf_file_mini_debug_info() */
	struct bytes mini_image;
	bool mini_tried;

	VEC(void *) unpacked; /* the contents of sections, see elf_file_unpack_tables() */

	struct go_table *go; /* see go_table_of() */
	void (*free_go)(struct go_table *table);
	bool go_tried;
};

DEFINE_CLEANUP(Elf *, elf_end)

struct elf_section {
	Elf_Scn *scn;
	GElf_Shdr header;
	const char *name; /* never NULL; lasts as long as the Elf */
};

/* Steps a zeroed `section` through all readable section headers. `elf` may be NULL. */
bool elf_next_section(Elf *elf, struct elf_section *section);
/* The first section of that name that has contents. `ret` may be NULL. */
bool elf_find_section(Elf *elf, const char *name, struct elf_section *ret);
/* As elf_getdata(), but a lack of memory ends the process and so cannot pass for an unreadable section. */
Elf_Data *elf_section_data(Elf_Scn *scn);
/* Whether it has this name, or the name with .zdebug for .debug. */
bool elf_section_is(const struct elf_section *section, const char *name);
/* Appends the contents, unpacked if need be. `fd` is that of `elf`. False, with nothing appended, if that fails. */
bool elf_section_append(int fd, Elf *elf, const struct elf_section *section, struct bytes *out);
/* The same for every readable section of that name. False if nothing was appended. */
bool elf_append_sections(int fd, Elf *elf, const char *name, struct bytes *out);
/* For a table that elf_file_unpack_tables() covers. Without a position if it cannot be read. libelf keeps the bytes. */
struct cursor elf_section_contents(const struct elf_section *section);

static inline bool elf_section_is_code(const struct elf_section *section)
{
	const GElf_Shdr *header = &section->header;

	return header->sh_flags & SHF_EXECINSTR && header->sh_flags & SHF_ALLOC && header->sh_type != SHT_NOBITS &&
	       extent_is_valid(header->sh_addr, header->sh_size);
}

bool elf_file_holds(const struct elf_file *file, uint64_t offset, uint64_t size);
/* Replaces `out` with bytes of the binary. Unlike with libelf, the memory can be given back. */
bool elf_file_read(const struct elf_file *file, uint64_t offset, uint64_t size, struct bytes *out);
/* Where a link-time address is in the file, and how many bytes of its segment follow it. */
bool elf_file_locate(const struct elf_file *file, uint64_t vaddr, uint64_t *ret_offset, uint64_t *ret_left);
/* Replaces `out` with up to `size` bytes from a link-time address: fewer where the segment ends, none on failure. */
struct cursor elf_file_load(const struct elf_file *file, uint64_t vaddr, uint64_t size, struct bytes *out);
/* Replaces `out` with a section, or with nothing if it cannot be read. Returns its header, or zeroes if it is absent.
 */
GElf_Shdr elf_file_read_section(const struct elf_file *file, const char *name, struct bytes *out);
/* The first program header of a PT_* type, or NULL. */
const GElf_Phdr *elf_file_find_header(const struct elf_file *file, uint32_t type);

/* The bytes that were read last, so that reads near each other cost one system call. All zeroes is an empty one. */
struct read_ahead {
	struct bytes bytes;
	uint64_t vaddr;
};

/*
 * The bytes from a link-time address on: at least `wanted`, unless the segment ends. A miss reads up to `ahead`. The
 * cursor is bad if they cannot be read, and is borrowed until the next call.
 */
struct cursor elf_file_read_ahead(const struct elf_file *file, struct read_ahead *buffer, uint64_t vaddr, size_t wanted,
				  size_t ahead);

/* The error for a pread_all() that failed with `code`. */
int elf_read_failed(int code, struct error *err);
/* Fails if the file has shrunk since it was opened. The walks below take that for damage, so call it after them. */
int elf_file_check_whole(const struct elf_file *file, struct error *err);

/* Stops its thread first. */
void code_hash_free(struct code_hash *hash);

/* The symbol file inside .gnu_debugdata, unpacked on first use, or NULL. Borrowed. */
Elf *elf_file_mini_debug_info(struct elf_file *file);

/* Unpacks in place the compressed tables of `elf`, such as its symbols. DWARF is left as it is. */
void elf_file_unpack_tables(struct elf_file *file, int fd, Elf *elf);

/* As elf_file_build_id(). The caller frees it. */
char *elf_read_build_id(Elf *elf);
bool elf_has_dwarf(Elf *elf);
/* What the DWARF in `elf` says of its common file. */
struct common_link common_link_read(int fd, Elf *elf);
bool elf_is_common_file(int fd, Elf *elf, const char *id);

/* Worst first, as a source of a function's name. */
enum symbol_kind {
	SYMBOL_OTHER,	 /* data, or a marker such as _etext */
	SYMBOL_LABEL,	 /* untyped, in code: assembly. No proof that a function starts here */
	SYMBOL_FUNCTION, /* STT_FUNC or STT_GNU_IFUNC */
};

struct elf_symbol {
	const char *name;     /* not empty; may end in @VERSION; lasts as long as the elf_file */
	uint64_t vaddr, size; /* without the Thumb bit */
	enum symbol_kind kind;
	uint8_t binding; /* STB_* */
	enum name_source source;
	uint32_t cu;	  /* equal for the static symbols of one object file; 0 for any other, or if that is unknown */
	bool is_resolver; /* STT_GNU_IFUNC */
};

/* Every defined symbol of every table, in no order and with repeats. Arm's mapping symbols are left out. */
void elf_file_walk_symbols(struct elf_file *file, void (*visit)(const struct elf_symbol *symbol, void *context),
			   void *context);

struct unwind_entry {
	uint64_t vaddr, size;
	bool signal_frame;		     /* these begin a byte before their code */
	struct cursor initial, instructions; /* the CIE's and its own; valid during the visit */
	uint64_t code_factor, return_register;
	int64_t data_factor;
};

/* Every FDE of .eh_frame, in no order. Without section headers, the table is found through PT_GNU_EH_FRAME. */
void elf_file_walk_unwind(const struct elf_file *file, void (*visit)(const struct unwind_entry *entry, void *context),
			  void *context);
/* The same for .debug_frame. */
void elf_file_walk_debug_frame(const struct elf_file *file,
			       void (*visit)(const struct unwind_entry *entry, void *context), void *context);

struct plt_stub {
	uint64_t vaddr;
	const char *section; /* its name */
	const char *target;  /* the symbol it leads to, or NULL */
	uint64_t resolver;   /* or the address of the ifunc that picks its target, or 0 */
};

/* Each stub on x86-64 and AArch64. On any machine, the start of each PLT section too, as a stub with no target. */
void elf_file_walk_plt(const struct elf_file *file, void (*visit)(const struct plt_stub *stub, void *context),
		       void *context);
