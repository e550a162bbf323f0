#include "collector/import/llvm/formats.h"

void llvm_cut_blanks(char *line)
{
	for (size_t length = strlen(line); length && strchr(BLANKS, line[length - 1]);)
		line[--length] = '\0';
}

int llvm_next_line(struct lines *lines, char **ret, struct error *err)
{
	int r;

	while ((r = lines_next(lines, ret, err)) > 0) {
		llvm_cut_blanks(*ret);
		if (**ret)
			break;
	}
	return r;
}

bool llvm_parse_count(const char *text, uint64_t *ret)
{
	return scan_decimal(&text, ret) && !*text;
}

bool llvm_cut_count(char *text, uint64_t *ret)
{
	char *colon = strrchr(text, ':');

	if (!colon || !llvm_parse_count(colon + 1, ret))
		return false;
	*colon = '\0';
	return true;
}

size_t llvm_index_of(struct map *map, uint64_t key, size_t next)
{
	uintptr_t known = (uintptr_t)map_get(map, key);

	if (known)
		return known - 1;
	map_put(map, key, (void *)(next + 1)); /* NOLINT(performance-no-int-to-ptr) */
	return next;
}
