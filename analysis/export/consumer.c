#include "analysis/export/consumer.h"

#include "analysis/binary/elf/internal.h"

bool consumer_knows_function(const struct layout *layout, const struct function *function)
{
	const struct section *section = layout_find_section(layout, function->vaddr);
	const char *name = section ? layout_string(layout, section->name) : "";

	return function->name && !strstr(name, "plt") && !streq(name, ".init") && !streq(name, ".fini");
}

int consumer_need_functions(const struct export_binary *binary, enum count_kind kind, const char *consumer,
			    struct error *err)
{
	vec_each(count, &binary->profile->kinds[kind]) {
		const struct function *function = layout_find_function(binary->layout, count->from);

		if (function && consumer_knows_function(binary->layout, function))
			return 0;
	}
	return error_set(err, -ENODATA,
			 "no sample of %s lies in a function with a name, so %s could use none; "
			 "sample for longer or, if it is stripped, give an unstripped copy with --binary",
			 binary->path, consumer);
}

bool consumer_has_section(const struct export_binary *binary, const char *name)
{
	return elf_find_section((binary->local ?: binary->file)->elf, name, NULL);
}

bool consumer_is_bolted(const struct export_binary *binary)
{
	return consumer_has_section(binary, ".note.bolt_info");
}

char *consumer_name_file(struct export *export, const struct export_binary *binary, const char *consumer)
{
	if (!consumer_has_section(binary, ".symtab")) {
		export_warn(
			export,
			"%s needs the symbols and reads no debug file: set UNSTRIPPED to the path of this build as it "
			"was before stripping",
			consumer);
		return xstrdup("\"$UNSTRIPPED\"");
	}
	if (binary->local)
		return export_shell_path(binary->local->found_at);
	export_warn(export,
		    "the build that was sampled is no longer at %s, and the profile fits no other: set PROFILED to the "
		    "path of a copy, or sample the new build",
		    binary->path);
	return xstrdup("\"$PROFILED\"");
}

void consumer_unpack_dwarf(struct export *export, const struct elf_file *file, char **word)
{
	struct elf_section section = { 0 };
	bool compressed = !file;

	while (file && elf_next_section(file->elf, &section))
		compressed |= section.header.sh_flags & SHF_COMPRESSED || starts_with(section.name, ".zdebug");
	if (!compressed)
		return;
	export_command(export, "objcopy --decompress-debug-sections %s %s.elf", *word, export->output);
	free(*word);
	*word = xasprintf("%s.elf", export->output);
}

struct build_signs consumer_build_signs(const struct export_binary *binary)
{
	struct build_signs signs = { 0 };

	vec_each(function, &binary->layout->functions) {
		const char *name = layout_string(binary->layout, function->name);
		bool unique = strstr(name, ".__uniq.");

		signs.unique_names |= unique;
		signs.cxx |= starts_with(name, "_Z") && !unique;
	}
	return signs;
}

bool consumer_is_from_clang(const struct export_binary *binary)
{
	CLEANUP(bytes_clear) struct bytes comment = { 0 };
	struct elf_section section;

	return binary->file && elf_find_section(binary->file->elf, ".comment", &section) &&
	       elf_file_read(binary->file, section.header.sh_offset, MIN(section.header.sh_size, MIB), &comment) &&
	       memmem(comment.items, comment.count, "clang", strlen("clang"));
}
