#include "client/patch/tree.h"

#include <ctype.h>
#include <fts.h>

#include "common/base/io.h"
#include "common/base/text/text.h"

#define MAX_FILE_BYTES (256 * MIB)
#define MAX_RAW_DELIMITER 16

struct word *tree_word(const struct tree *tree, const char *text, size_t length)
{
	struct word *word = map_get(&tree->words, hash_bytes(text, length));

	while (word && (strncmp(word->text, text, length) != 0 || word->text[length]))
		word = word->next;
	return word;
}

static struct word *intern(struct tree *tree, const char *text, size_t length)
{
	struct word *word = tree_word(tree, text, length);

	if (!word) {
		word = xcalloc(1, sizeof(*word) + length + 1);
		memcpy(word->text, text, length);
		word->next = map_put(&tree->words, hash_bytes(text, length), word);
	}
	return word;
}

struct scanner {
	struct tree *tree;
	struct tree_file *file;
	const char *text, *at, *end;
	VEC(uint32_t) branches;
	size_t directive; /* the position of its # among the tokens */
	bool in_directive, in_asm;
};

static size_t name_length(const char *text)
{
	size_t length = 0;

	while (isalnum((uint8_t)text[length]) || text[length] == '_' || text[length] == '$' || text[length] & 0x80)
		length++;
	return length;
}

static void start_line(struct scanner *scanner, uint8_t flags)
{
	vec_push(&scanner->file->lines,
		 { (uint32_t)(scanner->at - scanner->text), (uint32_t)scanner->file->tokens.count,
		   scanner->branches.count ? *vec_last(&scanner->branches) : 0, flags });
}

/* Moves on to `to`, and gives these flags to the lines that begin on the way. */
static void advance(struct scanner *scanner, const char *to, uint8_t flags)
{
	while (scanner->at < MIN(to, scanner->end))
		if (*scanner->at++ == '\n')
			start_line(scanner, flags);
}

static void add_token(struct scanner *scanner, char sign, const char *name, size_t length)
{
	struct tree_file *file = scanner->file;
	const bool in_include = scanner->in_directive && file->tokens.count > scanner->directive + 1 &&
				token_is(&file->tokens.items[scanner->directive + 1], "include");
	struct word *word = length && !in_include ? intern(scanner->tree, name, length) : NULL;

	if (word)
		vec_push(&word->mentions, { file, (uint32_t)file->tokens.count });
	vec_push(&file->tokens, { word, NULL, NULL, (uint32_t)file->lines.count - 1, sign, scanner->in_directive });
	vec_last(&file->lines)->flags |= LINE_CODE;
}

/* Just after the next `closing`, or the end of the text. */
static const char *after(const struct scanner *scanner, const char *from, const char *closing)
{
	const char *found = memmem(from, (size_t)(scanner->end - from), closing, strlen(closing));

	return found ? found + strlen(closing) : scanner->end;
}

/* The length of a backslash with the line end that follows it, or 0. */
static size_t splice_length(const char *at)
{
	return at[0] != '\\' ? 0 : at[1] == '\n' ? 2 : at[1] == '\r' && at[2] == '\n' ? 3 : 0;
}

/* A string names a function if that is all it holds, as for dlsym() or an alias, or if it is assembly. */
static void scan_literal(struct scanner *scanner)
{
	const char quote = *scanner->at, *start = scanner->at + 1, *end = start;

	while (end < scanner->end && *end != quote && *end != '\n')
		end += splice_length(end) ?: *end == '\\' && end + 1 < scanner->end ? 2 : 1;
	add_token(scanner, '"', start, quote == '"' && start + name_length(start) == end ? (size_t)(end - start) : 0);
	for (const char *at = start; scanner->in_asm && at < end; at += *at == '\\' ? 2 : name_length(at) ?: 1)
		add_token(scanner, '"', at, name_length(at));
	advance(scanner, end + (*end == quote), LINE_CODE);
}

static void note_directive(struct scanner *scanner, const struct token *token)
{
	const size_t position = scanner->file->tokens.count - 1 - scanner->directive;
	const bool switches = starts_with(token->word->text, "el");

	if (position == 1 && (switches || token_is(token, "endif")) && scanner->branches.count)
		scanner->branches.count--;
	if (position == 1 && (switches || starts_with(token->word->text, "if")))
		vec_push(&scanner->branches, token->line);
	if (position == 2 && token_is(token - 1, "define"))
		token->word->defines++;
	if (position == 3 && token_is(token, "static") && token_is(token - 2, "define") && token[-1].word)
		token[-1].word->static_defines++;
	if (position > 2 && token[-1].sign == '#' && token[-2].sign == '#')
		token->word->after_paste = true;
}

static void scan_name(struct scanner *scanner)
{
	const char *start = scanner->at, *end = start + name_length(start);

	if (isdigit((uint8_t)*start)) {
		while (*end == '\'' && isalnum((uint8_t)end[1]))
			end += 1 + name_length(end + 1);
		add_token(scanner, '0', NULL, 0);
	} else if (*end == '"' && end[-1] == 'R' && strspn(start, "uUL8") + 1 == (size_t)(end - start) &&
		   end[strcspn(end, "(\n")] == '(' && strcspn(end, "(") <= MAX_RAW_DELIMITER + 1) {
		CLEANUP(freep) char *closing = xasprintf(")%.*s\"", (int)strcspn(end + 1, "("), end + 1);

		add_token(scanner, '"', NULL, 0);
		end = after(scanner, end, closing);
	} else {
		add_token(scanner, *start, start, (size_t)(end - start));

		const struct token *token = vec_last(&scanner->file->tokens);

		scanner->in_asm |= token_is(token, "asm") || token_is(token, "__asm__") || token_is(token, "__asm");
		if (token->word && scanner->in_directive)
			note_directive(scanner, token);
		if (token->word && starts_with(end + strspn(end, " \t"), "##"))
			token->word->before_paste = true;
	}
	advance(scanner, end, LINE_CODE);
}

static void scan_comment(struct scanner *scanner)
{
	const char *end = scanner->at;

	if (end[1] == '*')
		end = after(scanner, end + 2, "*/");
	else
		while (end < scanner->end && *end != '\n')
			end += splice_length(end) ?: 1;
	vec_last(&scanner->file->lines)->flags |= LINE_COMMENT;
	advance(scanner, end, LINE_COMMENT | LINE_IN_COMMENT);
}

void tree_scan(struct tree *tree, struct tree_file *file)
{
	const char *text = (const char *)file->text.items;
	struct scanner scanner = { tree, file, text, text, text + file->text.count };

	vec_reserve(&file->tokens, 1);
	start_line(&scanner, 0);
	start_line(&scanner, 0);
	if (starts_with(text, "\xef\xbb\xbf"))
		scanner.at += 3;
	while (scanner.at < scanner.end) {
		const char *at = scanner.at;

		if (splice_length(at)) {
			advance(&scanner, at + splice_length(at), LINE_CODE);
		} else if (isspace((uint8_t)*at)) {
			scanner.in_directive &= *at != '\n';
			advance(&scanner, at + 1, 0);
		} else if (*at == '/' && (at[1] == '*' || at[1] == '/')) {
			scan_comment(&scanner);
		} else if (*at == '"' || *at == '\'') {
			scan_literal(&scanner);
		} else if (name_length(at)) {
			scan_name(&scanner);
		} else {
			if (*at == '#' && !scanner.in_directive && !(vec_last(&file->lines)->flags & LINE_CODE)) {
				scanner.in_directive = true;
				scanner.directive = file->tokens.count;
			}
			scanner.in_asm &= *at != ';';
			add_token(&scanner, *at, NULL, 0);
			scanner.at++;
		}
	}
	if (vec_last(&file->lines)->offset < file->text.count)
		start_line(&scanner, 0);
	vec_last(&file->lines)->flags = 0;
	vec_clear(&scanner.branches);
}

/* `endings` has a space on both sides of each. */
static bool has_ending(const char *name, const char *endings)
{
	const char *dot = strrchr(name, '.');
	CLEANUP(freep) char *wanted = xasprintf(" %s ", dot ? dot + 1 : "");

	return strstr(endings, wanted);
}

static int add_file(struct tree *tree, const FTSENT *entry, const char *path, struct error *err)
{
	const bool is_unit = has_ending(path, " c cc cpp cxx c++ C ");
	const bool is_editable = is_unit || has_ending(path, " h hh hpp hxx h++ H inl ipp tcc ");

	/* These can name a function too. */
	if (!is_editable && !has_ending(path, " inc def in s S asm y yy l ll re m mm cu ld lds map sym "))
		return 0;

	CLEANUP(closep) int fd = open_regular(entry->fts_path);
	struct tree_file *file = xcalloc(1, sizeof(*file));
	const int r = fd < 0 ? fd : read_to_end(fd, MAX_FILE_BYTES, &file->text);

	vec_push(&tree->files, file);
	if (r < 0)
		return error_set(err, r, "cannot read %s, which may name the code to remove: %m", entry->fts_path);
	file->path = xstrdup(path);
	file->is_private = is_unit;
	file->is_c = ends_with(path, ".c");
	file->is_editable = is_editable;
	map_put(&tree->paths, hash_text(path), file);
	tree_scan(tree, file);
	return 0;
}

static void find_included_files(struct tree *tree)
{
	const struct word *include = tree_word(tree, "include", strlen("include"));
	CLEANUP(map_clear) struct map names = { 0 };

	for (size_t i = 0; include && i < include->mentions.count; i++) {
		const struct mention *mention = &include->mentions.items[i];
		const struct tree_line *line = &mention->file->lines.items[mention_token(mention)->line];
		CLEANUP(freep)
		char *text = xstrndup((char *)mention->file->text.items + line->offset, line[1].offset - line->offset);

		for (char *rest = text; rest;)
			map_put(&names, hash_text(strsep(&rest, "\"<>/")), tree);
	}
	vec_each(file, &tree->files)
		(*file)->is_private &= !map_get(&names, hash_text(text_basename((*file)->path)));
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

DEFINE_CLEANUP(FTS *, fts_close)

int tree_read(struct tree *tree, const char *root, struct error *err)
{
	CLEANUP(freep) char *top = xasprintf("%s/.", root);
	CLEANUP(fts_closep) FTS *walk = fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, compare_entries);

	if (!walk)
		return error_set(err, -errno, "cannot read %s: %m", root);
	for (FTSENT *entry; (entry = fts_read(walk));) {
		/* Version control and quilt keep old copies in hidden directories. */
		if (entry->fts_info == FTS_D && entry->fts_level && entry->fts_name[0] == '.')
			fts_set(walk, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
			return error_set(err, -entry->fts_errno,
					 "cannot read %s, which may name the code to remove: %m", entry->fts_path);
		else if (entry->fts_info == FTS_F && add_file(tree, entry, entry->fts_path + strlen(top) + 1, err) < 0)
			return err->code;
	}
	find_included_files(tree);
	return 0;
}

struct tree_file *tree_find(const struct tree *tree, const char *inert)
{
	CLEANUP(freep) char *path = text_normalise_path(text_unescape(inert));
	struct tree_file *file = map_get(&tree->paths, hash_text(path));

	return file && streq(file->path, path) ? file : NULL;
}

void tree_clear(struct tree *tree)
{
	vec_each(file, &tree->files) {
		free((*file)->path);
		vec_clear(&(*file)->text);
		vec_clear(&(*file)->tokens);
		vec_clear(&(*file)->lines);
		free(*file);
	}
	map_each(slot, &tree->words)
		for (struct word *word = slot->value, *next; word; word = next) {
			next = word->next;
			vec_clear(&word->mentions);
			vec_clear(&word->items);
			free(word);
		}
	vec_clear(&tree->files);
	map_clear(&tree->words);
	map_clear(&tree->paths);
}
