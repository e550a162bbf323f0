#include "analysis/coverage/deletion/unified_diff.h"

#include <ctype.h>

#include "common/base/map.h"
#include "common/base/text/text.h"

#define SPACE " \t\r\f"

struct parser {
	struct unified_diff *diff;
	char *rest;
	size_t number; /* of the line in hand */
	bool has_header, in_git_header, is_renamed, is_copied;
	bool in_file;	 /* the last of the files takes hunks */
	bool in_comment; /* of the old text */
	struct map paths;
	VEC(uint64_t) added; /* the hashes of the lines that the change in hand adds */
};

static char *next_line(struct parser *parser)
{
	char *line = parser->rest, *end = strchrnul(line, '\n');

	if (!*line)
		return NULL;
	parser->rest = end + (*end != '\0');
	parser->number++;
	while (end > line && end[-1] == '\r')
		end--;
	*end = '\0';
	return line;
}

unsigned path_common_parts(const char *a, const char *b)
{
	size_t left = strlen(a), right = strlen(b);
	unsigned parts = 0;

	while (left && right && a[left - 1] == b[right - 1]) {
		left--;
		right--;
		parts += a[left] != '/' && (!left || a[left - 1] == '/') && (!right || b[right - 1] == '/');
	}
	return parts;
}

/* A name ends at a tab, or is quoted as in C. */
static char *read_name(const char *text)
{
	static const char letters[] = "abfnrtv", controls[] = "\a\b\f\n\r\t\v";

	if (*text != '"')
		return text_normalise_path(xstrndup(text, strcspn(text, "\t")));

	char *name = xstrdup(text), *out = name;

	for (text++; *text && *text != '"'; text++) {
		if (*text != '\\' || !text[1]) {
			*out++ = *text;
		} else if (strspn(++text, "01234567") >= 3) {
			*out++ = (char)((text[0] & 3) << 6 | (text[1] & 7) << 3 | (text[2] & 7));
			text += 2;
		} else {
			*out++ = *(strchr(letters, *text) ? &controls[strchr(letters, *text) - letters] : text);
		}
	}
	*out = '\0';
	return text_normalise_path(name);
}

/* Returns the problem, or NULL. */
static const char *begin_file(struct parser *parser, const char *old, const char *new)
{
	const bool is_new = streq(old, "/dev/null"), is_deleted = streq(new, "/dev/null");
	const char *path = is_new ? new : old;
	unsigned kept = path_common_parts(old, new);

	/* As from `diff -u x.c.orig x.c`, but not `diff -u x.c x.c.new`. */
	if (!kept && !is_new && !is_deleted && !parser->is_renamed &&
	    !starts_with(text_basename(new), text_basename(old)))
		path = new;

	const bool has_prefix = isalpha((unsigned char)path[0]) && path[1] == '/' && !streq(old, new);
	unsigned loose = 0;

	path += has_prefix ? 2 : 0;

	const unsigned parts = path_common_parts(path, path);

	if (*path == '/')
		loose = parts ? parts - 1 : 0;
	else if (!has_prefix && !parser->in_git_header)
		loose = kept ? parts - MIN(kept, parts) : parts > 1;
	parser->has_header = parser->in_file = true;
	vec_push(&parser->diff->files,
		 { xstrdup(parser->is_copied || is_new ? "" : path), loose, .is_deleted = is_deleted });
	if (!parser->is_copied && map_put(&parser->paths, hash_text(path), parser))
		return "a file changes a second time, so its line numbers are not the build's; give a series as one "
		       "diff, "
		       "as `git diff BASE` does";
	return NULL;
}

static enum line_content content_of(const char *text, bool *in_comment)
{
	enum line_content content = CONTENT_NONE;

	for (;;) {
		const char *end = *in_comment ? strstr(text, "*/") : NULL;

		if (*in_comment && !end)
			return content;
		text = end ? end + 2 : text;
		text += strspn(text, SPACE);
		*in_comment = starts_with(text, "/*");
		if (!*text || starts_with(text, "//"))
			return content;
		if (!*in_comment && !strchr("{};", *text))
			return CONTENT_CODE;
		content = *in_comment ? content : CONTENT_BRACES;
		text += *in_comment ? 2 : 1;
	}
}

static uint64_t line_hash(const char *text)
{
	CLEANUP(freep) char *trimmed = text_trimmed(text);

	return hash_text(trimmed);
}

/* If fewer copies of a line come back than go, nobody knows which stay. */
static void end_change(struct parser *parser, struct changed_file *file, size_t first)
{
	if (!parser->added.count)
		return;

	CLEANUP(freep) int64_t *balances = xcalloc(parser->added.count, sizeof(*balances));
	CLEANUP(map_clear) struct map by_hash = { 0 };

	vec_each(hash, &parser->added) {
		int64_t *balance = map_get(&by_hash, *hash) ?: &balances[by_hash.count];

		map_put(&by_hash, *hash, balance);
		++*balance;
	}
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = first; i < file->lines.count; i++) {
			int64_t *balance = map_get(&by_hash, line_hash(file->lines.items[i].text));

			if (balance && !pass)
				--*balance;
			file->lines.items[i].is_put_back = balance && *balance >= 0;
		}
	}
	parser->added.count = 0;
}

/* Of " -12,3" or " +12". */
static bool read_range(char **text, char sign, uint64_t *start, uint64_t *count)
{
	if ((*text)[0] != ' ' || (*text)[1] != sign || !isdigit((unsigned char)(*text)[2]))
		return false;
	*start = strtoull(*text + 2, text, 10);
	*count = **text == ',' ? strtoull(*text + 1, text, 10) : 1;
	return *start <= INT32_MAX && *count <= INT32_MAX;
}

static const char *read_hunk(struct parser *parser, char *header)
{
	static const char miscounted[] = "the hunk has other lines than its header says; make the diff again";
	struct changed_file *file = vec_last(&parser->diff->files);
	uint64_t number, old_left, new_start, new_left;
	size_t change = file->lines.count;

	header += strlen("@@");
	if (!read_range(&header, '-', &number, &old_left) || !read_range(&header, '+', &new_start, &new_left))
		return "this is no hunk header of the form @@ -1,2 +1,2 @@; make the diff again";
	if (old_left && number <= (file->lines.count ? vec_last(&file->lines)->number : 0))
		return "the hunks overlap or are out of order; make the diff again";
	parser->in_comment = false;
	while (old_left || new_left) {
		const char *line = next_line(parser);

		if (!line)
			return "the diff ends inside a hunk; it was cut short";
		if (*line == '\\')
			continue;

		/* Editors and mailers drop the space of an empty line. */
		const bool is_context = !*line || *line == ' ';
		const bool is_old = is_context || *line == '-', is_new = is_context || *line == '+';
		const char *text = line + (*line != '\0');

		if ((!is_old && !is_new) || (is_old && !old_left--) || (is_new && !new_left--))
			return miscounted;
		if (is_context) {
			end_change(parser, file, change);
			change = file->lines.count + 1;
		}
		if (is_old)
			vec_push(&file->lines,
				 { text, (uint32_t)number++, content_of(text, &parser->in_comment), !is_context });
		else
			vec_push(&parser->added, line_hash(text));
	}
	end_change(parser, file, change);
	/* Two dashes begin the next file, or the signature of a mail. */
	return *parser->rest == '-' && !starts_with(parser->rest, "--") ? miscounted : NULL;
}

/* `git diff -D` leaves a deleted file's text out. Its name is then only in `names`, twice. */
static const char *end_git_header(struct parser *parser, const char *names)
{
	CLEANUP(freep) char *half = xstrndup(names, strlen(names) / 2), *old = read_name(half);

	return begin_file(parser, old, "/dev/null");
}

static const char *read_lines(struct parser *parser)
{
	const char *problem = NULL, *names = "";
	bool is_deleted = false;

	for (char *line; !problem && (line = next_line(parser));) {
		if (starts_with(line, "diff --git ")) {
			names = line + strlen("diff --git ");
			parser->has_header = parser->in_git_header = true;
			parser->in_file = parser->is_renamed = parser->is_copied = is_deleted = false;
		} else if (starts_with(line, "--- ") && starts_with(parser->rest, "+++ ")) {
			CLEANUP(freep) char *old = read_name(line + 4), *new = read_name(next_line(parser) + 4);

			problem = begin_file(parser, old, new);
			parser->in_git_header = parser->is_renamed = parser->is_copied = false;
		} else if (starts_with(line, "@@@") || starts_with(line, "diff --cc ")) {
			problem = "this is the combined diff of a merge; give a diff against one parent";
		} else if (starts_with(line, "@@ -")) {
			problem = parser->in_file ? read_hunk(parser, line)
						  : "a hunk comes before the name of its file; give the whole diff";
		} else if (!strcasecmp(line, "Content-Transfer-Encoding: quoted-printable")) {
			problem = "the mail is encoded; give the patch that `git mailinfo` takes from it";
		} else if (parser->in_git_header) {
			parser->is_renamed |= starts_with(line, "rename from ");
			parser->is_copied |= starts_with(line, "copy from ");
			is_deleted |= starts_with(line, "deleted file mode ");
			if (is_deleted && starts_with(line, "index ") && !starts_with(parser->rest, "--- "))
				problem = end_git_header(parser, names);
		}
	}
	return problem;
}

static void changed_file_clear(struct changed_file *file)
{
	free(file->path);
	vec_clear(&file->lines);
}

int unified_diff_parse(struct unified_diff *diff, char *text, const char *name, struct error *err)
{
	struct parser parser = { diff, text };
	const bool is_blank = !text[strspn(text, SPACE "\n")];
	const char *problem = read_lines(&parser);
	size_t kept = 0;

	diff->text = text;
	map_clear(&parser.paths);
	vec_clear(&parser.added);
	vec_each(file, &diff->files) {
		bool loses = file->is_deleted;

		vec_each(line, &file->lines)
			loses |= line->is_removed;
		if (loses && *file->path)
			diff->files.items[kept++] = *file;
		else
			changed_file_clear(file);
	}
	diff->files.count = kept;
	if (problem)
		return error_set(err, -EINVAL, "%s:%zu: %s", name, parser.number, problem);
	if (!parser.has_header && !is_blank)
		return error_set(err, -EINVAL,
				 "%s is no unified diff; make one with `git diff --no-color` or `diff -u`", name);
	return 0;
}

void unified_diff_clear(struct unified_diff *diff)
{
	vec_each(file, &diff->files)
		changed_file_clear(file);
	vec_clear(&diff->files);
	free(TAKE(diff->text));
}
