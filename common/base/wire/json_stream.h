/* Writes and reads JSON that is too long to hold as one tree. jansson handles each element. */
#pragma once

#include "common/base/wire/json.h"

/* A failed write shows in ferror(out). */
struct json_writer {
	FILE *out;
	bool follows; /* what comes next needs a comma */
};

/* `key` is NULL outside an object, and needs no escapes. `bracket` is one of {}[]. */
void json_write_open(struct json_writer *writer, const char *key, char bracket);
void json_write_close(struct json_writer *writer, char bracket);
/* These take the value over. The second writes an object's members into the object that is open. */
void json_write(struct json_writer *writer, const char *key, json_t *value);
void json_write_members(struct json_writer *writer, json_t *object);

/* Set `fd`. The first error sets `problem` for good, and ends every loop: read it all, then check once. */
struct json_reader {
	int fd;
	struct bytes window;
	size_t at, newlines; /* the position in the window, and the lines before it */
	bool ended;
	char problem[JSON_ERROR_TEXT_LENGTH];
};

/* Passes over this text if it comes next. */
bool json_read_literal(struct json_reader *reader, const char *text);
/* The next value, whole. NULL after an error. */
json_t *json_read(struct json_reader *reader);
void json_read_skip(struct json_reader *reader);
/*
 * Call the function for each item of an array, with a NULL key, or for each member of an object. It must read or skip
 * one value. If the next value is of another type, they skip it and return false.
 */
typedef void json_visitor(struct json_reader *reader, const char *key, void *context);
bool json_read_array(struct json_reader *reader, json_visitor *visit, void *context);
bool json_read_object(struct json_reader *reader, json_visitor *visit, void *context);
/* Frees the reader's memory. False if there was an error, or if more than white space is left. */
bool json_read_end(struct json_reader *reader);
