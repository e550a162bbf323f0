#include "client/patch/plan.h"

#define MAX_MACRO_DEPTH 4

struct plan {
	const struct tree *tree;
	struct items considered; /* borrowed */
	struct map followed;	 /* the words whose helpers are considered, by file and word */
	bool changed;
};

static bool can_see(const struct tree_file *file, const struct item *item)
{
	if (file == item->file)
		return true;
	if (!file->is_private)
		return true;
	if (item->is_static && item->file->is_private)
		return false;
	/* In C, a static of the same name hides it. */
	vec_each(other, &item->name->word->items)
		if (file->is_c && (*other)->file == file && (*other)->is_static && item_is_definition(*other) &&
		    !file->lines.items[(*other)->first_line].branch)
			return false;
	return true;
}

static bool is_removed(const struct token *token)
{
	return token->item && (token->item->definition ?: token->item)->goes;
}

static bool follows(const struct mention *mention, const char *signs)
{
	const size_t length = strlen(signs);

	for (size_t i = 0; i < length; i++)
		if (mention->token < length || (mention_token(mention) - length)[i].sign != signs[i])
			return false;
	return true;
}

/* Whether it stands unqualified in a method of another class, which has a member of this name itself. */
static bool is_hidden(const struct mention *mention, const struct item *item)
{
	const struct item *user = mention_token(mention)->item;

	if (!user || follows(mention, "::") || streq(scope_last(user->scope), scope_last(item->scope)))
		return false;
	vec_each(other, &item->name->word->items)
		if ((*other)->kind == ITEM_PROTOTYPE && (*other)->is_member && streq((*other)->scope, user->scope))
			return true;
	return false;
}

/* Whether a mention of its name may mean this item, other than to declare or define it. */
static bool is_use(const struct mention *mention, const struct item *item)
{
	const struct token *token = mention_token(mention);
	const struct item *named = token->names;

	if (token == item->name || !can_see(mention->file, item))
		return false;
	if (named && (named->definition == item || !streq(named->scope, item->scope)))
		return false;
	if (named && !item->file->is_c)
		return item_is_definition(named) ? streq(named->signature, item->signature) : !named->definition;
	if ((follows(mention, ".") && !follows(mention, "..")) || (follows(mention, "->") && !follows(mention, "-->")))
		return item->is_member || !mention->file->is_editable;
	return !is_hidden(mention, item);
}

/* The macro in whose definition it stands, or NULL. */
static const struct token *enclosing_macro(const struct mention *mention)
{
	for (const struct token *token = mention_token(mention);
	     token->in_directive && token > mention->file->tokens.items + 1; token--)
		if (token[-2].sign == '#' && token_is(token - 1, "define"))
			return token->word ? token : NULL;
	return NULL;
}

/* Whether the user has to edit there anyway: in what holds a site, or in a macro that only such code uses. */
static bool is_at_site(const struct mention *mention, unsigned depth)
{
	const struct token *token = mention_token(mention), *macro = enclosing_macro(mention);
	bool any = false;

	if (mention->file->lines.items[token->line].flags & LINE_SITE)
		return true;
	if (!macro || macro == token || depth == MAX_MACRO_DEPTH)
		return false;
	vec_each(use, &macro->word->mentions) {
		if (enclosing_macro(use) == mention_token(use) || is_removed(mention_token(use)))
			continue;
		if (!is_at_site(use, depth + 1))
			return false;
		any = true;
	}
	return any;
}

static void keep(struct plan *plan, struct item *item, char *reason)
{
	free(item->reason);
	item->reason = reason;
	item->goes = false;
	plan->changed = true;
}

static bool may_be_pasted(const struct tree *tree, const char *name)
{
	for (size_t split = 1, length = strlen(name); split < length; split++) {
		const struct word *head = tree_word(tree, name, split),
				  *tail = tree_word(tree, name + split, length - split);

		if (head && tail && (head->before_paste || tail->after_paste))
			return true;
		/* As in get_##what##_name. */
		for (size_t end = split + 1; head && head->before_paste && end < length; end++) {
			tail = tree_word(tree, name + end, length - end);
			if (tail && tail->after_paste && tree_word(tree, name + split, end - split))
				return true;
		}
	}
	return false;
}

/* Ties its declarations to it. Overloads are told apart by the text of their parameters. Returns an obstacle. */
static const char *claim_declarations(struct item *item)
{
	const char *obstacle = NULL;
	size_t definitions = 0, signatures = 0;
	const char *seen = NULL;

	vec_each(other, &item->name->word->items) {
		if (!streq((*other)->scope, item->scope) || !can_see((*other)->file, item))
			continue;
		definitions += item_is_definition(*other);
		if (!item_is_definition(*other) && (!seen || !streq(seen, (*other)->signature))) {
			seen = (*other)->signature;
			signatures++;
		}
	}
	vec_each(entry, &item->name->word->items) {
		struct item *other = *entry;

		if (other->is_virtual && *item->scope && !item->is_static)
			obstacle = "it may be virtual, so that another function would silently take its place";
		if (item_is_definition(other) || !streq(other->scope, item->scope) || !can_see(other->file, item) ||
		    (item->is_static && item->file->is_private && other->file != item->file) || other->definition)
			continue;
		if (item->file->is_c || streq(other->signature, item->signature) ||
		    (definitions == 1 && signatures == 1 && item->file->is_private)) {
			other->definition = item;
			obstacle = other->obstacle ? "its declaration cannot be removed alone" : obstacle;
		}
	}
	return obstacle;
}

/* The language calls these without their being named. */
static bool is_called_implicitly(const struct item *item)
{
	return token_is(item->name, "main") ||
	       (!item->file->is_c && (token_is(item->name, "begin") || token_is(item->name, "end") ||
				      token_is(item->name, "get") || token_is(item->name, "swap")));
}

static void consider(struct plan *plan, struct item *item)
{
	if (item->is_considered)
		return;

	const char *obstacle = claim_declarations(item) ?: item->obstacle;

	if (item->is_pinned)
		obstacle = "it is not listed as dead";
	else if (item->has_site)
		obstacle = "it holds a site";
	else if (is_called_implicitly(item))
		obstacle = "it can be called without being named";
	else if (may_be_pasted(plan->tree, item->name->word->text))
		obstacle = "a macro may put its name together";
	item->is_considered = true;
	item->goes = !obstacle;
	item->reason = obstacle ? xstrdup(obstacle) : NULL;
	vec_push(&plan->considered, item);
}

/* The statics of this file that a word names, itself or as a macro. */
static void consider_helpers(struct plan *plan, const struct tree_file *file, struct word *word, unsigned depth)
{
	if (!word || map_put(&plan->followed, hash_word((uintptr_t)file) ^ (uintptr_t)word, word))
		return;
	/* A header's inline functions are there for anyone, and cause no warning. */
	vec_each(helper, &word->items)
		if ((*helper)->is_helper && item_is_definition(*helper) && (*helper)->file == file &&
		    (file->is_private || !(*helper)->is_inline))
			consider(plan, *helper);
	for (size_t i = 0; word->defines && depth < MAX_MACRO_DEPTH && i < word->mentions.count; i++) {
		const struct mention *mention = &word->mentions.items[i];
		const struct token *token = mention_token(mention), *last = vec_last(&mention->file->tokens);

		if (enclosing_macro(mention) != token)
			continue;
		while (token < last && (++token)->in_directive && !(token < last && token_is(token + 1, "define")))
			consider_helpers(plan, file, token->word, depth + 1);
	}
}

/* A table that names a function of the cut, and is no site, is as unreferenced as the function. */
static void consider_tables(struct plan *plan, const struct item *item)
{
	vec_each(mention, &item->name->word->mentions) {
		struct item *table = mention_token(mention)->item;

		if (table && table->kind == ITEM_VARIABLE && is_use(mention, item))
			consider(plan, table);
	}
}

/* Whether C++ could bind a use of it to an overload, or to what it hides, so that the compiler would not stop there. */
static bool has_stand_in(const struct mention *mention, const struct item *item)
{
	vec_each(other, &item->name->word->items)
		if (!mention->file->is_c && ((*other)->kind == ITEM_FUNCTION || (*other)->kind == ITEM_PROTOTYPE) &&
		    !((*other)->definition ?: *other)->goes && can_see(mention->file, *other))
			return true;
	return false;
}

static void keep_if_named(struct plan *plan, struct item *item)
{
	vec_each(mention, &item->name->word->mentions) {
		const struct token *token = mention_token(mention);

		if (is_removed(token) || !is_use(mention, item))
			continue;

		const bool at_site = item->is_wanted && is_at_site(mention, 0);

		if (at_site && !has_stand_in(mention, item))
			continue;
		keep(plan, item,
		     xasprintf("%s:%u %s", mention->file->path, token->line,
			       at_site ? "could silently call another function of its name" : "still names it"));
		return;
	}
}

/* A macro may drop its arguments, as assert() does. */
static bool may_be_in_macro_call(const struct mention *mention)
{
	const struct token *token = mention_token(mention);

	for (int depth = 0; token > mention->file->tokens.items + 1 && !strchr(";{}", token[-1].sign); token--) {
		depth += (token[-1].sign == ')') - (token[-1].sign == '(');
		if (depth < 0 && token[-2].word && (token[-2].word->defines || token_is(token - 2, "assert")))
			return true;
		depth = MAX(depth, 0);
	}
	return false;
}

/* Whether a use of the static remains that is certainly compiled. If not, *user is a removed user, if there is one. */
static bool has_sure_use(const struct item *item, const struct word *word, unsigned depth, struct item **user)
{
	vec_each(mention, &word->mentions) {
		const struct token *token = mention_token(mention), *macro = enclosing_macro(mention);
		const struct tree_line *lines = mention->file->lines.items;
		const uint32_t branch = lines[token->line].branch;

		if (macro && macro != token && depth < MAX_MACRO_DEPTH)
			has_sure_use(item, macro->word, depth + 1, user);
		if (mention->file != item->file || token->names || token->item == item ||
		    (!depth && !is_use(mention, item)))
			continue;
		if (is_removed(token))
			*user = token->item->definition ?: token->item;
		else if (!depth && !token->in_directive && !may_be_in_macro_call(mention) &&
			 (!branch || lines[branch].compiled || branch == lines[item->first_line].branch))
			return true;
	}
	return false;
}

/* A removed user of a static that stays, if the compiler could call it unused without that. Otherwise NULL. */
static struct item *last_user(const struct item *item)
{
	struct item *user = NULL;

	if (item->goes || !item->is_helper || item->ran || (item->is_reached && !item->is_wanted))
		return NULL;
	return has_sure_use(item, item->name->word, 0, &user) ? NULL : user;
}

static void keep_named(struct plan *plan)
{
	do {
		plan->changed = false;
		vec_each(item, &plan->considered)
			if ((*item)->goes)
				keep_if_named(plan, *item);
	} while (plan->changed);
}

static void keep_last_users(struct plan *plan)
{
	do {
		keep_named(plan);
		vec_each(item, &plan->considered) {
			struct item *user = last_user(*item);

			if (user)
				keep(plan, user,
				     xasprintf("%s has to stay, and could become unused", (*item)->name->word->text));
		}
	} while (plan->changed);
}

static void list_sites(const struct plan *plan, struct mentions *sites)
{
	vec_each(item, &plan->considered)
		vec_each(mention, &(*item)->name->word->mentions)
			if ((*item)->goes && !is_removed(mention_token(mention)) && is_use(mention, *item))
				vec_push(sites, *mention);
}

static void list_unused(const struct plan *plan, struct mentions *sites)
{
	vec_each(item, &plan->considered)
		if (last_user(*item))
			vec_each(mention, &(*item)->name->word->mentions)
				if (mention_token(mention) == (*item)->name)
					vec_push(sites, *mention);
}

static bool is_only_comment(const struct tree_line *line)
{
	return (line->flags & (LINE_CODE | LINE_COMMENT)) == LINE_COMMENT;
}

/* Its lines, the comment directly above it, and the rest of one that begins on its last line. */
static void remove_lines(const struct item *item)
{
	struct tree_line *lines = item->file->lines.items;
	uint32_t first = item->first_line, last = item->last_line;

	while (lines[last + 1].flags & LINE_IN_COMMENT)
		last++;
	while (is_only_comment(&lines[first - 1]))
		first--;
	while (lines[first].flags & LINE_IN_COMMENT)
		first++;
	/* The comment that opens a file is about the file, and one above a run of declarations is about them all. */
	if (first == 1 || (lines[last + 1].flags & LINE_CODE && lines[last + 1].token < item->file->tokens.count &&
			   item->file->tokens.items[lines[last + 1].token].item &&
			   !is_removed(&item->file->tokens.items[lines[last + 1].token])))
		first = item->first_line;
	while (first <= last)
		lines[first++].flags |= LINE_REMOVED;
}

/* Of the blank lines around and among what is removed, one run stays, and none at the end of the file. */
static void remove_blank_lines(struct tree_file *file)
{
	struct tree_line *lines = file->lines.items;
	const uint32_t last = tree_last_line(file);

	for (uint32_t start = 1, end; start <= last; start = end + 1) {
		for (end = start;
		     end <= last && (lines[end].flags & LINE_REMOVED || (end > start && !lines[end].flags));)
			end++;
		if (end == start)
			continue;

		uint32_t from = start, to = end;

		if (end > last)
			while (from > 1 && !lines[from - 1].flags)
				from--;
		else if (start > 1 && lines[start - 1].flags)
			while (!lines[to - 1].flags)
				to--;
		while (from < to)
			lines[from++].flags |= LINE_REMOVED;
	}
}

void plan_removal(const struct tree *tree, const struct items *items, struct mentions *sites)
{
	struct plan plan = { tree };

	vec_each(item, items)
		if ((*item)->is_wanted)
			consider(&plan, *item);
	for (size_t i = 0; i < plan.considered.count; i++) {
		const struct item *item = plan.considered.items[i];

		if (item->goes)
			tokens_each(token, item->file, item->first_line, item->last_line)
				consider_helpers(&plan, item->file, token->word, 0);
		if (item->goes && item->is_wanted)
			consider_tables(&plan, item);
	}
	keep_named(&plan);
	list_sites(&plan, sites);
	/* Keeping its users would keep theirs, up to the whole cut. Who has to edit anyway can see to the static too.
	 */
	if (sites->count)
		list_unused(&plan, sites);
	else
		keep_last_users(&plan);
	vec_each(item, items)
		if (((*item)->definition ?: *item)->goes)
			remove_lines(*item);
	vec_each(file, &tree->files)
		remove_blank_lines(*file);
	vec_clear(&plan.considered);
	map_clear(&plan.followed);
}
