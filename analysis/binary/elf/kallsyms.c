#include "analysis/binary/elf/kallsyms.h"

#include <ctype.h>
#include <elf.h>
#include <fnmatch.h>

#include "analysis/binary/elf/function_table.h"
#include "common/base/io.h"

#define KALLSYMS_MAX (256 * MIB)

/* Text symbols that are not functions. Each has "text" in its name. */
static const struct {
	const char *pattern;
	enum candidate_kind kind;
} markers[] = {
	{ "_etext", CANDIDATE_END },	      { "_einittext", CANDIDATE_END }, { "__*text_end", CANDIDATE_END },
	{ "_text", CANDIDATE_LABEL },	      { "_stext", CANDIDATE_LABEL },   { "_sinittext", CANDIDATE_LABEL },
	{ "__*text_start", CANDIDATE_LABEL },
};

static enum candidate_kind classify(char type, const char *name)
{
	if (!strchr("TtWw", type))
		return CANDIDATE_END;
	if (starts_with(name, "__pfx_"))
		return CANDIDATE_END; /* the padding before each function */
	if (name[0] != '_' || !strstr(name, "text"))
		return CANDIDATE_FUNCTION;
	for (size_t i = 0; i < ARRAY_SIZE(markers); i++)
		if (fnmatch(markers[i].pattern, name, 0) == 0)
			return markers[i].kind;
	return CANDIDATE_FUNCTION;
}

/* "ADDRESS TYPE NAME", then for a module a tab and "[MODULE]". The name stays in `line`. */
static void parse_line(char *line, uint64_t slide, struct candidates *candidates)
{
	char *rest = line;
	uint64_t address = 0;

	/* strtoull() would be half of the time. */
	for (; isxdigit((uint8_t)*rest) && rest < line + 16; rest++)
		address = address << 4 | (uint64_t)((*rest & 15) + (*rest >> 6) * 9);
	if (!address || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
		return;

	char type = rest[1], *name = rest + 3;

	*strchrnul(name, '\t') = 0;
	/* Modules show their assembler's local labels and mapping symbols too. */
	if (!name[0] || name[0] == '$' || starts_with(name, ".L"))
		return;

	struct candidate candidate = { .vaddr = address - slide, .name = name, .kind = classify(type, name) };

	if (type == 'T')
		candidate.binding = STB_GLOBAL;
	else if (type == 'W')
		candidate.binding = STB_WEAK;
	vec_push(candidates, candidate);
}

int kallsyms_read_layout(int fd, uint64_t slide, struct layout **ret, struct error *err)
{
	return kallsyms_read_with_landmark(fd, slide, &(struct kallsyms_landmark){ "" }, ret, err);
}

int kallsyms_read_with_landmark(int fd, uint64_t slide, struct kallsyms_landmark *landmark, struct layout **ret,
				struct error *err)
{
	CLEANUP(bytes_clear) struct bytes text = { 0 };
	CLEANUP(candidates_clear) struct candidates candidates = { 0 };
	struct function_bounds no_bounds = { 0 };
	int r = read_to_end(fd, KALLSYMS_MAX, &text);

	if (r < 0)
		return error_set(err, r, "cannot read the kernel's symbols: %m");
	for (char *rest = (char *)text.items; rest;)
		parse_line(strsep(&rest, "\n"), slide, &candidates);
	vec_each(candidate, &candidates) {
		if (streq(candidate->name, landmark->symbol))
			landmark->address = candidate->vaddr + slide;
		if (streq(candidate->name, "_etext"))
			landmark->text_end = candidate->vaddr + slide;
	}
	candidates_settle(&candidates);
	*ret = layout_new();
	function_table_build(*ret, &candidates, &no_bounds);
	return 0;
}
