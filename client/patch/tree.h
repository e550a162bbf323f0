/*
 * The C and C++ source below a directory: its bytes, its tokens, and where each word occurs, under every #if.
 * Only reads, and follows no symbolic link. Time and memory are linear in the size of the source.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/map.h"
#include "common/base/vec.h"

struct item;

/* An occurrence of a word. */
struct mention {
	struct tree_file *file;
	uint32_t token;
};

struct word {
	struct word *next; /* with the same hash */
	VEC(struct mention) mentions;
	VEC(struct item *) items;
	uint32_t defines, static_defines; /* how often it is defined as a macro, and as one that begins with `static` */
	bool before_paste, after_paste;	  /* it stands somewhere before ##, after ## */
	char text[];
};

struct token {
	struct word *word;  /* NULL for punctuation and literals */
	struct item *item;  /* that it is a part of, or NULL */
	struct item *names; /* whose own name it is, or NULL */
	uint32_t line;
	char sign; /* its first byte, or '"' for a word in a string */
	bool in_directive;
};

enum {
	LINE_CODE = 1,
	LINE_COMMENT = 2,
	LINE_IN_COMMENT = 4, /* a comment began on an earlier line */
	LINE_REMOVED = 8,
	LINE_SITE = 16, /* code in what holds a site of the cut */
};

struct tree_line {
	uint32_t offset;
	uint32_t token;	 /* the first on or after it */
	uint32_t branch; /* the line of the innermost #if, #elif or #else that it is under, or 0 */
	uint8_t flags;
	bool compiled; /* of a line that opens a branch: the build is known to have taken it */
};

struct tree_file {
	char *path; /* below the root */
	struct bytes text;
	VEC(struct token) tokens;
	VEC(struct tree_line) lines; /* from 1, with an empty one at each end */
	bool is_private;	     /* it is compiled alone and never included, so no other file sees its statics */
	bool is_c, is_editable;
};

struct tree {
	VEC(struct tree_file *) files; /* by path */
	struct map words, paths;
};

int tree_read(struct tree *tree, const char *root, struct error *err);
/* Finds the tokens and lines of a file of the tree. A zero byte must follow its text. */
void tree_scan(struct tree *tree, struct tree_file *file);
void tree_clear(struct tree *tree);

/* NULL if it occurs nowhere. */
struct word *tree_word(const struct tree *tree, const char *text, size_t length);
/* The file of this inert path below the root, or NULL. */
struct tree_file *tree_find(const struct tree *tree, const char *inert);

static inline uint32_t tree_last_line(const struct tree_file *file)
{
	return (uint32_t)file->lines.count - 2;
}

static inline struct token *mention_token(const struct mention *mention)
{
	return &mention->file->tokens.items[mention->token];
}

static inline bool token_is(const struct token *token, const char *text)
{
	return token->word && streq(token->word->text, text);
}

/* Declares `token`, a pointer to each token of these lines. */
#define tokens_each(token, file, first_line, last_line) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */               \
	for (struct token *token = (file)->tokens.items + (file)->lines.items[first_line].token;                       \
	     (token) < (file)->tokens.items + (file)->lines.items[(last_line) + 1].token; (token)++)
