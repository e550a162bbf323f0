/* What several formats need to know about a binary and its counts before they hand them to another tool. */
#pragma once

#include "analysis/export/export.h"

/* It has a name, and a compiler made it. The linker makes the stubs, and pastes _init and _fini together from pieces.
 */
bool consumer_knows_function(const struct layout *layout, const struct function *function);
/* -ENODATA unless a count of this kind lies in such a function: `consumer` matches by name. */
int consumer_need_functions(const struct export_binary *binary, enum count_kind kind, const char *consumer,
			    struct error *err);

/* In the file that the consumer will open, and not in its debug file. */
bool consumer_has_section(const struct export_binary *binary, const char *name);
/* Whether this is BOLT's output, whose code is no longer where the compiler and the linker put it. */
bool consumer_is_bolted(const struct export_binary *binary);
/*
 * The word for the binary in a command. That is a path only if this very build is there, with its symbols. Otherwise it
 * is a variable, and a warning says what to set it to. The caller frees it.
 */
char *consumer_name_file(struct export *export, const struct export_binary *binary, const char *consumer);
/*
 * Neither BOLT nor create_gcov reads compressed DWARF. If `file` has some, or is NULL as it is unknown, this prints the
 * command that makes a plain copy, and changes *word to name that.
 */
void consumer_unpack_dwarf(struct export *export, const struct elf_file *file, char **word);

/* What the symbols tell of how it was compiled. */
struct build_signs {
	bool cxx, unique_names;
};

struct build_signs consumer_build_signs(const struct export_binary *binary);
/* Whether Clang compiled any of it. False without the file. */
bool consumer_is_from_clang(const struct export_binary *binary);
