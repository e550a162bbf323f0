/* A file that is offered for its symbols: a binary, a separate debug file, or the common file that dwz makes. */
#pragma once

#include "analysis/binary/layout.h"
#include "common/model/recorded_mapping.h"

struct symbol_file {
	char *build_id;	 /* "" without one */
	char *common_id; /* the build-id of the common file that its DWARF refers to, or NULL */
	bool has_code, has_symtab, has_dwarf, is_common;
};

void symbol_file_clear(struct symbol_file *file);

/* Reads only headers. -ENOEXEC if it is no ELF file, and -EBADMSG if it is damaged or cut short. */
int symbol_file_describe(int fd, struct symbol_file *ret, struct error *err);

/*
 * The layout of a binary that is not at hand, with the names of its debug file. `base` is the layout that was stored
 * for it. If that is NULL, the mapping says where in the file the code was. -ESTALE if the code lies elsewhere.
 */
int symbol_file_read_layout(int fd, const struct layout *base, const struct recorded_mapping *mapping,
			    struct layout **ret, struct error *err);
