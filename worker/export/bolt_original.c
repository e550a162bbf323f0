#include "worker/export/bolt_original.h"

#include "analysis/binary/elf/internal.h"
#include "common/base/text/text.h"
#include "worker/files.h"

#define MAX_NOTE_BYTES (64 * KIB)
#define MAX_WORDS 16

/* BOLT gives its output the build-id of its input with the last bit flipped. */
static char *original_build_id(const char *build_id)
{
	static const char digits[] = "0123456789abcdef";
	char *id = xstrdup(build_id), *last = id + strlen(id) - 1;

	*last = digits[(strchr(digits, *last) - digits) ^ 1];
	return id;
}

/* The note has BOLT's command line, but not the directory in which it ran. */
static void add_arguments(const struct elf_file *bolted, const struct elf_section *note, json_t *paths)
{
	static const char marker[] = "command line: ";
	const char *near = bolted->found_at ?: "";
	CLEANUP(bytes_clear) struct bytes text = { 0 };
	char *start, *rest;

	if (!elf_file_read(bolted, note->header.sh_offset, MIN(note->header.sh_size, MAX_NOTE_BYTES), &text))
		return;
	bytes_append(&text, "", 1);
	if (!(start = memmem(text.items, text.count, marker, strlen(marker))))
		return;
	if (!strtok_r(start + strlen(marker), " ", &rest))
		return;

	/* The note quotes nothing, so an input with spaces is known only by what follows it. */
	const char *output = strstr(rest, " -o ");

	if (output)
		json_array_append_new(paths, json_textf("%.*s", (int)(output - rest), rest));
	for (size_t words = 0; words < MAX_WORDS && (start = strtok_r(NULL, " ", &rest)); words++) {
		if (*start == '-')
			continue;
		json_array_append_new(paths, json_text(start));
		if (*near)
			json_array_append_new(paths, json_textf("%.*s%s", (int)(text_basename(near) - near), near,
								text_basename(start)));
	}
}

struct elf_file *bolt_original_find(struct query *query, const struct elf_file *bolted)
{
	struct elf_section section;

	if (!*bolted->build_id || !elf_find_section(bolted->elf, ".note.bolt_info", &section))
		return NULL;

	CLEANUP(freep) char *build_id = original_build_id(bolted->build_id);
	CLEANUP(binary_matches_clear) struct binary_matches sampled = store_match_binaries(query->store, build_id);
	json_auto_t *paths = json_array();

	add_arguments(bolted, &section, paths);
	vec_each(binary, &sampled) {
		CLEANUP(strings_clear) struct strings known = store_read_paths(query->store, binary->id);

		vec_each(path, &known)
			json_array_append_new(paths, json_text(*path));
	}
	/* One at a time, as a stripped copy has the same id. */
	for (size_t i = 0; i < json_array_size(paths); i++) {
		json_auto_t *one = json_pack("[O]", json_array_get(paths, i));
		CLEANUP(elf_file_freep) struct elf_file *file = NULL;
		struct error ignored;

		if (files_find(query, &(struct wanted_file){ .build_id = build_id, .paths = one }, &file, &ignored) ==
			    0 &&
		    elf_find_section(file->elf, ".symtab", &section) &&
		    !elf_find_section(file->elf, ".note.bolt_info", &section))
			return TAKE(file);
	}
	return NULL;
}
