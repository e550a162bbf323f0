#include "client/patch/items.h"

#include <fcntl.h>
#include <spawn.h>

#include "common/base/child.h"
#include "common/base/io.h"
#include "common/base/wire/json.h"

#define FILES_PER_RUN 256
#define INSTALL_CTAGS "install Universal Ctags (Debian: universal-ctags)"

static bool is_capitals(const struct token *token)
{
	return token->word && !strpbrk(token->word->text, "abcdefghijklmnopqrstuvwxyz");
}

/* ctags gives the line of the name. The type and the attributes before it reach back to what ends something else. */
static const struct token *find_start(const struct item *item)
{
	const struct tree_file *file = item->file;
	const struct token *start = item->name;

	for (; start > file->tokens.items; start--) {
		const struct token *before = start - 1;
		const bool is_label = before->sign == ':' && start->sign != ':' && before > file->tokens.items &&
				      before[-1].sign != ':';

		if (before->in_directive || strchr(";{}", before->sign) || is_label)
			break;
		for (uint32_t line = before->line + 1; line < start->line; line++)
			if (!file->lines.items[line].flags)
				return start;
	}
	return start;
}

/* Whether a macro on a line of its own, or code on the far side of a gap or a directive, may or may not be a part. */
static bool has_unclear_start(const struct item *item, const struct token *start)
{
	const struct token *first = item->file->tokens.items, *before = start, *next = start + 1;

	while (before > first && before[-1].in_directive)
		before--;
	if (before > first && (before[-1].sign == '*' || before[-1].sign == '>' || before[-1].sign == ']' ||
			       (before[-1].word && !is_capitals(before - 1))))
		return true;
	if (!is_capitals(start) || start->line == item->name->line)
		return false;
	if (next->sign == '(')
		while (next < item->name && next++->sign != ')')
			continue;
	return next < item->name && next->line > next[-1].line;
}

static bool is_named_outside(const struct item *item, const struct word *word)
{
	vec_each(mention, &word->mentions)
		if (mention->file != item->file || mention_token(mention)->line < item->first_line ||
		    mention_token(mention)->line > item->last_line)
			return true;
	return false;
}

static const char *directive_obstacle(const struct item *item)
{
	const struct tree_line *lines = item->file->lines.items;

	if (lines[item->first_line].branch != lines[item->last_line].branch)
		return "it begins and ends under different #if";
	tokens_each(token, item->file, item->first_line,
		    item->last_line) if (token->in_directive && token->word && token_is(token - 1, "define") &&
					 is_named_outside(
						 item, token->word)) return "it defines a macro that is used elsewhere";
	return NULL;
}

/* In C++ an initializer or a constructor may do work that the program relies on. */
static bool may_construct(const struct item *item, const struct token *start)
{
	static const char plain[] = " static const constexpr volatile unsigned signed char short int long bool float "
				    "double size_t int32_t uint32_t int64_t uint64_t uint8_t ";

	for (const struct token *token = start; token < item->name && item->name[-1].sign != '*'; token++) {
		CLEANUP(freep) char *wanted = xasprintf(" %s ", token->word ? token->word->text : "");

		if (!strstr(plain, wanted))
			return true;
	}
	tokens_each(token, item->file, item->first_line,
		    item->last_line) if (token->sign == '(' || token_is(token, "new")) return true;
	return false;
}

/* The token that closes it, if all from `start` to there is one definition or declaration. */
static const struct token *find_end(const struct item *item, const struct token *start)
{
	const struct token *end = item->file->tokens.items + item->file->lines.items[item->last_line + 1].token - 1;
	const bool is_function = item->kind == ITEM_FUNCTION;
	int depth = 0, angles = 0;

	for (const struct token *token = start; token < end; token++) {
		if (token->in_directive)
			continue;
		depth += !!strchr("({[", token->sign) - !!strchr(")}]", token->sign);
		angles += depth ? 0 : (token->sign == '<') - (token->sign == '>');
		if (depth < 0 ||
		    (!depth && (token->sign == ';' || (token->sign == ',' && !is_function && angles <= 0))))
			return NULL;
		if (is_function && !depth && token->sign == '}' && token[1].sign != ',' && token[1].sign != '{')
			return token + 1 == end && end->sign == ';' ? end : NULL;
	}
	return end->sign == (is_function ? '}' : ';') && depth == is_function ? end : NULL;
}

static void find_bounds(struct item *item)
{
	const struct token *start = find_start(item), *end = find_end(item, start);
	const struct tree_file *file = item->file;
	const struct tree_line *first = &file->lines.items[start->line];

	item->first_line = start->line;
	item->is_helper = item->is_static;
	for (const struct token *token = start; token < item->name && !item->is_member; token++)
		item->is_helper |=
			token->word && token->word->defines && token->word->defines == token->word->static_defines;
	if (!end || has_unclear_start(item, start))
		item->obstacle = "its bounds are unclear";
	else if (file->tokens.items + first->token != start || first->flags & LINE_IN_COMMENT)
		item->obstacle = "it shares a line with other code";
	else if (item->kind == ITEM_VARIABLE && !file->is_c && may_construct(item, start))
		item->obstacle = "its initialization may have effects";
	else
		item->obstacle = directive_obstacle(item);
	for (uint32_t line = item->last_line + 1; file->lines.items[line].flags & LINE_IN_COMMENT; line++)
		if (file->lines.items[line].flags & LINE_CODE)
			item->obstacle = "it shares a comment with other code";
	for (const struct token *token = start; end && token < end && !strchr("{=", token->sign); token++)
		if (token > start && token->word &&
		    (strstr(token->word->text, "structor") || token_is(token, "used") || token_is(token, "section")) &&
		    strchr("(,:", token[-1].sign))
			item->obstacle = "an attribute keeps it";
	/* The tokens of what cannot be removed are no one's, so they always remain. */
	if (!item->obstacle)
		tokens_each(token, file, item->first_line, item->last_line) token->item = token->item ?: item;
}

static void add_item(struct tree *tree, struct tree_file *file, const json_t *tag, struct items *items)
{
	const char *name = json_get_text(tag, "name"), *kind = json_get_text(tag, "kind");
	const char *properties = json_get_text(tag, "properties"), *scope = json_get_text(tag, "scope");
	const uint64_t line = json_get_count(tag, "line"), last_line = MAX(line, json_get_count(tag, "end"));
	const bool in_class = *scope && !streq(json_get_text(tag, "scopeKind"), "namespace");
	struct word *word = tree_word(tree, name, strlen(name));

	if (!word || !line || last_line > tree_last_line(file))
		return;
	tokens_each(token, file, line, line)
	{
		if (token->word != word)
			continue;
		if (token->names || (file->is_c && *scope))
			return;

		struct item *item = xcalloc(1, sizeof(*item));

		*item = (struct item){
			.file = file,
			.name = token,
			.kind = streq(kind, "externvar") ? ITEM_EXTERN : (enum item_kind)kind[0],
			.scope = xstrdup(scope),
			.signature = xstrdup(json_get_text(tag, "signature")),
			.last_line = (uint32_t)last_line,
			/* ctags makes up a name for an anonymous namespace. */
			.is_static =
				!in_class && (strstr(properties, "static") || starts_with(scope_last(scope), "__anon")),
			.is_member = in_class,
			.is_inline = strstr(properties, "inline"),
			.is_virtual = strstr(properties, "virtual"),
		};
		token->names = item;
		find_bounds(item);
		vec_push(items, item);
		vec_push(&word->items, item);
		return;
	}
}

struct item *items_add_unparsed(struct items *items, struct tree_file *file, struct token *name)
{
	struct item *item = name->names = xcalloc(1, sizeof(*item));

	*item = (struct item){ file,
			       name,
			       ITEM_FUNCTION,
			       xstrdup(""),
			       xstrdup(""),
			       name->line,
			       name->line,
			       .is_helper = file->is_private,
			       .obstacle = "ctags finds no plain definition of it there" };
	vec_push(items, item);
	vec_push(&name->word->items, item);
	return item;
}

/* The text without the lines that only call a macro, with no semicolon: ctags would lose the definition after them. */
static int text_for_ctags(const struct tree_file *file)
{
	CLEANUP(bytes_clear) struct bytes text = { 0 };
	const struct tree_line *lines = file->lines.items;
	const struct token *end = file->tokens.items + file->tokens.count;

	bytes_append(&text, file->text.items, file->is_editable ? file->text.count : 0);
	for (uint32_t line = 1; text.count && line <= tree_last_line(file); line++) {
		const struct token *first = file->tokens.items + lines[line].token, *next = first + 2;

		if (next >= end || first->line != line || first->in_directive || !is_capitals(first) ||
		    first[1].sign != '(' || text.items[lines[line].offset] != (uint8_t)first->sign)
			continue;
		for (int depth = 1; depth && next < end && !strchr(";{", next->sign); next++)
			depth += (next->sign == '(') - (next->sign == ')');
		if (next == end || !next->word || next->line == next[-1].line ||
		    lines[next[-1].line + 1].flags & LINE_IN_COMMENT)
			continue;
		for (size_t at = lines[line].offset; at < lines[next[-1].line + 1].offset; at++)
			text.items[at] = text.items[at] == '\n' ? '\n' : ' ';
	}
	return memory_file(text.items, text.count);
}

/* Returns a file with a JSON object on each line. No option file is read: one in the tree could make ctags write. */
static int run_ctags(struct tree_file *const *files, size_t count, struct fd_list *inputs, struct error *err)
{
	static const char *const programs[] = { "ctags-universal", "universal-ctags", "ctags" };
	static const char *const options[] = {
		"ctags",
		"--options=NONE",
		"--output-format=json",
		"--sort=no",
		"--fields=NFKneSs",
		"--kinds-C=fpvx",
		"--kinds-C++=fpvx",
		"--fields-C=+{properties}",
		"--fields-C++=+{properties}",
		"-f",
		"-",
	};
	CLEANUP(strings_clear) struct strings argv = { 0 };
	CLEANUP(closep) int output = memory_file("", 0);
	posix_spawn_file_actions_t actions;
	int r = ENOENT;
	pid_t pid;

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		vec_push(&argv, xstrdup(options[i]));
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	/* By descriptor: it gets the text that we read, and no name has to survive its options or its JSON. */
	for (size_t i = 0; i < count; i++) {
		const int fd = text_for_ctags(files[i]);

		vec_push(inputs, fd);
		posix_spawn_file_actions_adddup2(&actions, fd, fd);
		/* The parser for C gives up on a file at some extensions, such as __asm { }. That for C++ adds the
		 * rest. */
		for (int as_c = files[i]->is_c; as_c >= 0; as_c--) {
			vec_push(&argv, xasprintf("--language-force=%s", as_c ? "C" : "C++"));
			vec_push(&argv, xstrdup(fd_link(fd).path));
		}
		r = fd < 0 ? -fd : r;
	}
	vec_push(&argv, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(programs) && r == ENOENT; i++)
		r = posix_spawnp(&pid, programs[i], &actions, NULL, argv.items, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (r)
		return error_set(err, -r, "a patch needs ctags, which cannot be started: %m; " INSTALL_CTAGS);
	if (child_wait(pid) != 0)
		return error_set(err, -EIO, "ctags failed, or is of a kind that cannot write JSON; " INSTALL_CTAGS);
	lseek(output, 0, SEEK_SET);
	return TAKE_FD(output);
}

int items_find(struct tree *tree, struct items *items, struct error *err)
{
	for (size_t done = 0, count; done < tree->files.count; done += count) {
		CLEANUP(bytes_clear) struct bytes text = { 0 };
		CLEANUP(fd_list_close) struct fd_list inputs = { 0 };
		size_t at = 0;

		count = MIN(tree->files.count - done, FILES_PER_RUN);

		CLEANUP(closep) int output = run_ctags(tree->files.items + done, count, &inputs, err);

		if (output < 0)
			return err->code;
		if (read_to_end(output, 4 * GIB, &text) < 0)
			return error_set(err, -EIO, "cannot read what ctags wrote");
		for (char *rest = (char *)text.items; rest;) {
			json_auto_t *tag = json_loads(strsep(&rest, "\n"), 0, NULL);
			const char *path = json_get_text(tag, "path");

			while (*path && at < count && !streq(path, fd_link(inputs.items[at]).path))
				at++;
			if (at < count)
				add_item(tree, tree->files.items[done + at], tag, items);
		}
	}
	return 0;
}

void items_clear(struct items *items)
{
	vec_each(item, items) {
		free((*item)->scope);
		free((*item)->signature);
		free((*item)->reason);
		free(*item);
	}
	vec_clear(items);
}
