/* The definitions and declarations in a tree, as Universal Ctags finds them, with the lines that each takes up. */
#pragma once

#include "client/patch/tree.h"

enum item_kind {
	ITEM_FUNCTION = 'f',
	ITEM_PROTOTYPE = 'p',
	ITEM_VARIABLE = 'v',
	ITEM_EXTERN = 'x',
};

struct item {
	struct tree_file *file;
	struct token *name;
	enum item_kind kind;
	char *scope, *signature;
	uint32_t first_line, last_line; /* without comments */
	bool is_static;			/* and no member of a class */
	bool is_helper; /* static, perhaps through a macro, so that it causes a warning if it is unused */
	bool is_inline, is_virtual, is_member;
	const char *obstacle; /* why its lines cannot simply be removed, or NULL */

	/* What the build shows. */
	bool is_wanted; /* it is in the cut */
	bool ran;
	bool is_pinned;	 /* it has code that is not listed as dead */
	bool is_reached; /* from a site that stays, so the compiler still sees a use of it */
	bool has_site;

	/* The plan. A declaration goes with its definition. */
	struct item *definition;
	bool is_considered, goes;
	char *reason; /* why it stays */
};

/* Owns its items. */
struct items {
	VEC_FIELDS(struct item *);
};

/* Also enters each in its word and its tokens. */
int items_find(struct tree *tree, struct items *items, struct error *err);
/* Adds a function of this name whose bounds are unknown. */
struct item *items_add_unparsed(struct items *items, struct tree_file *file, struct token *name);
void items_clear(struct items *items);

/* The innermost class or namespace. */
static inline const char *scope_last(const char *scope)
{
	return strrchr(scope, ':') ? strrchr(scope, ':') + 1 : scope;
}

static inline bool item_is_definition(const struct item *item)
{
	return item->kind == ITEM_FUNCTION || item->kind == ITEM_VARIABLE;
}
