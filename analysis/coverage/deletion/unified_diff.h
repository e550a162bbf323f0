/* What a unified diff shows of the files as they were before it. Linear in the text. */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"

enum line_content {
	CONTENT_NONE,	/* blank, or only a comment */
	CONTENT_BRACES, /* a diff may match these with those of any other function */
	CONTENT_CODE,
};

struct old_line {
	const char *text;
	uint32_t number;
	enum line_content content;
	bool is_removed;
	bool is_put_back; /* the same change adds it again, perhaps indented otherwise */
};

struct changed_file {
	char *path;		    /* raw, and without a prefix such as a/ */
	unsigned loose_parts;	    /* how many of its leading directories may lie outside the source tree */
	VEC(struct old_line) lines; /* by rising number */
	bool is_deleted;
};

struct unified_diff {
	VEC(struct changed_file) files; /* those that lose a line or are deleted */
	char *text;			/* which the lines point into */
};

/* Takes `text` over. `name` is for messages. `diff` is zeroed, and must be cleared in any case. */
int unified_diff_parse(struct unified_diff *diff, char *text, const char *name, struct error *err);
void unified_diff_clear(struct unified_diff *diff);

/* The position of the first line with at least this number. */
static inline size_t changed_file_seek(const struct changed_file *file, uint32_t number)
{
	return number ? vec_upper_bound(&file->lines, number, number - 1) : 0;
}

static inline bool old_line_loses_code(const struct old_line *line)
{
	return line->is_removed && !line->is_put_back && line->content == CONTENT_CODE;
}

/* How many whole parts two paths have in common at their ends. */
unsigned path_common_parts(const char *a, const char *b);
