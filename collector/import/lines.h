/*
 * A text file as lines and words, for the text importers. LF, CRLF and CR end a line, and a byte-order mark is
 * skipped. Memory is one buffer of LINE_MAX_BYTES, whatever the file's length.
 */
#pragma once

#include "common/base/error.h"

/* A sample with 1024 branches and their files' names fits several times. */
#define LINE_MAX_BYTES MIB
#define BLANKS " \t"

/* Set `fd`, which is borrowed, and zero the rest. Comments are skipped unless they are asked for. */
struct lines {
	int fd;
	bool keeps_comments;
	uint64_t number; /* of the last line given, from 1 */
	bool cut;	 /* that line has no line end */

	char *buffer; /* private */
	size_t start, end;
	uint64_t offset;
	bool ended, after_cr;
};

void lines_clear(struct lines *lines);
/* 1 with a line that lacks its end and may be changed until the next call, or 0 after the last. */
int lines_next(struct lines *lines, char **ret, struct error *err);

/* For telling formats apart: a file's first bytes as a string, or NULL if they are not text. The caller frees it. */
char *lines_head(const uint8_t *head, size_t size);
/* Splits the next line that is neither blank nor a comment off such a string. NULL if there is none. */
char *lines_head_next(char **rest);

struct word {
	const char *text;
	size_t length; /* 0 at the end of the line */
	size_t width;  /* with the blanks before it, tabs expanded: what a right-aligned column was padded to */
};

struct word word_next(const char **at);
/* For "%.*s" in a message. */
#define WORD_SHOWN(word) (int)MIN((word).length, 60), (word).text

/* These pass over a number, or return false and leave `at`, also if it is over 64 bits. Hex may have 0x. */
bool scan_hex(const char **at, uint64_t *ret);
bool scan_decimal(const char **at, uint64_t *ret);
/* Passes over `expected` in either case. A space in it stands for any number of blanks, or none. */
bool scan_text(const char **at, const char *expected);

/* Whether all of the word is such a number. */
bool word_hex(struct word word, uint64_t *ret);
bool word_decimal(struct word word, uint64_t *ret);
