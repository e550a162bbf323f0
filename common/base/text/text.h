/* Names are data: these turn arbitrary bytes into text that is safe to show, and do small jobs on strings. */
#pragma once

#include "common/base/base.h"

/* A copy with control characters and invalid UTF-8 as \xNN. Applying it twice changes nothing more. */
char *text_inert(const char *raw);
/* The reverse, except for text that held a literal \xNN to begin with. */
char *text_unescape(const char *inert);

/* Replaces *text, which may be NULL, with a longer copy. For messages: it copies everything each time. */
PRINTF(2, 3) void text_append(char **text, const char *format, ...);
/* "a, b or c". The caller frees it. */
char *text_choices(const char *const *names, size_t count);

/* Lower-case hex. The caller frees it. */
char *text_hex(const void *data, size_t size);
bool text_is_hex(const char *text);

/* A copy without the white space at its ends. */
char *text_trimmed(const char *text);
/* What follows the last slash. */
const char *text_basename(const char *path);
/* Removes `.`, `DIR/..` and repeated slashes in place, without asking any file system. Returns `path`. */
char *text_normalise_path(char *path);

/* Finds the closest of several words to a mistyped one: set `typed`, offer each, then read `best`. */
struct suggestion {
	const char *typed;
	const char *best; /* NULL if nothing was close */
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *word);

/* As one word for a shell. The caller frees it. */
char *text_shell_word(const char *text);

/* A stream that fills *text. The text is whole once the stream is closed, and the caller frees it. */
FILE *text_stream_open(char **text, size_t *size);
void text_stream_close(FILE *out);
