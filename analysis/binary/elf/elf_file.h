/*
 * A foreign ELF file, read through a descriptor. Worker only: it opens no path, so whoever holds the privilege to
 * find debug files hands them in.
 */
#pragma once

#include "analysis/binary/elf/split_source.h"
#include "analysis/binary/layout.h"

struct elf_file;

/*
 * Takes `fd` over, also on failure. -ENOEXEC if it is not an ELF file at all, -EMEDIUMTYPE if it is one without code
 * to run (a debug file, an object file), -EBADMSG if it is damaged.
 */
int elf_file_open(int fd, struct elf_file **ret, struct error *err);
void elf_file_free(struct elf_file *file);
DEFINE_CLEANUP(struct elf_file *, elf_file_free)

/* Lower-case hex of any length, or "" without one. Borrowed. */
const char *elf_file_build_id(const struct elf_file *file);
/* SHA-256 in hex of the code segments and their places. Stripping does not change it. The caller frees it. */
int elf_file_code_hash(struct elf_file *file, char **ret, struct error *err);
/* Begins that hash on a thread, if the code is large and a thread can be had. The file stays usable meanwhile. */
void elf_file_start_code_hash(struct elf_file *file);

bool elf_file_has_symtab(const struct elf_file *file);
/* Whether a separate debug file could add symbols or DWARF. */
bool elf_file_wants_debug(const struct elf_file *file);
/* The file name in .gnu_debuglink, or "". Borrowed. */
const char *elf_file_debuglink(const struct elf_file *file);
/* Takes `fd` over. True if it is this binary's debug file, by build-id or else by checksum, and is now in use. */
bool elf_file_offer_debug(struct elf_file *file, int fd);

/* Where DWARF says that the rest of it is. Both are NULL if it is whole. */
struct common_link {
	char *name; /* absolute, or relative to the file that holds the DWARF */
	char *id;   /* the common file's build-id, or its checksum in .debug_sup, in hex; "" if the link is damaged */
};

void common_link_clear(struct common_link *link);
/* The common file of dwz that its DWARF needs and does not have yet. Offer the debug file first. */
struct common_link elf_file_wanted_common(const struct elf_file *file);
/* Takes `fd` over. True if it is that file, by its id, and is now in use. */
bool elf_file_offer_common(struct elf_file *file, int fd);

/* Says whom to ask for split DWARF, should it be needed. `provider` must outlast the lookups; the path is copied. */
void elf_file_set_split_source(struct elf_file *file, split_source *ask, void *provider, const char *binary_path);

/* Damage to the optional parts costs names, not the call. */
int elf_file_read_layout(struct elf_file *file, struct layout **ret, enum name_source *ret_names, struct error *err);
