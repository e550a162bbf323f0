#include "common/base/wire/json_stream.h"

#define WINDOW_BYTES (64 * KIB)
#define LOOKAHEAD_BYTES 8 /* jansson's verdict on a value can depend on a few bytes past where it stopped */

static void begin_value(struct json_writer *writer, const char *key)
{
	if (writer->follows)
		fputc(',', writer->out);
	if (key)
		fprintf(writer->out, "\"%s\":", key);
	writer->follows = true;
}

void json_write_open(struct json_writer *writer, const char *key, char bracket)
{
	begin_value(writer, key);
	fputc(bracket, writer->out);
	writer->follows = false;
}

void json_write_close(struct json_writer *writer, char bracket)
{
	fputc(bracket, writer->out);
	writer->follows = true;
}

void json_write(struct json_writer *writer, const char *key, json_t *value)
{
	begin_value(writer, key);
	json_dumpf(value, writer->out, JSON_STYLE | JSON_ENCODE_ANY);
	json_decref(value);
}

void json_write_members(struct json_writer *writer, json_t *object)
{
	if (json_object_size(object))
		begin_value(writer, NULL);
	json_dumpf(object, writer->out, JSON_STYLE | JSON_EMBED);
	json_decref(object);
}

static void fail(struct json_reader *reader, const char *problem)
{
	if (!*reader->problem)
		snprintf(reader->problem, sizeof(reader->problem), "%s", problem);
}

static void advance(struct json_reader *reader, size_t size)
{
	for (; size; size--)
		reader->newlines += reader->window.items[reader->at++] == '\n';
}

/* Reads until that many bytes are ahead or the file ends, and returns how many are. */
static size_t fill(struct json_reader *reader, size_t wanted)
{
	struct bytes *window = &reader->window;

	while (window->count - reader->at < wanted && !reader->ended) {
		vec_drop_first(window, reader->at);
		reader->at = 0;
		vec_reserve(window, MAX(wanted, WINDOW_BYTES));

		ssize_t size = read(reader->fd, window->items + window->count, window->capacity - window->count);

		if (size < 0)
			fail(reader, strerror(errno));
		reader->ended = size <= 0;
		window->count += (size_t)MAX(size, 0);
	}
	return window->count - reader->at;
}

static bool is_white_space(uint8_t byte)
{
	return byte && strchr(" \t\r\n", byte);
}

bool json_read_literal(struct json_reader *reader, const char *text)
{
	size_t length = strlen(text);

	while (fill(reader, 1) && is_white_space(reader->window.items[reader->at]))
		advance(reader, 1);
	if (*reader->problem || fill(reader, length) < length ||
	    memcmp(reader->window.items + reader->at, text, length) != 0)
		return false;
	advance(reader, length);
	return true;
}

json_t *json_read(struct json_reader *reader)
{
	for (size_t size = fill(reader, 1); !*reader->problem; size = fill(reader, 2 * size)) {
		json_error_t error;
		json_auto_t *value = json_loadb((const char *)reader->window.items + reader->at, size,
						JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &error);

		if ((size_t)error.position + LOOKAHEAD_BYTES > size && !reader->ended)
			continue;
		advance(reader, MIN((size_t)error.position, size));
		if (value)
			return TAKE(value);
		fail(reader, error.text);
	}
	return NULL;
}

/* After the opening bracket. */
static void read_items(struct json_reader *reader, const char *closing, json_visitor *visit, void *context)
{
	if (json_read_literal(reader, closing))
		return;
	do {
		json_auto_t *key = *closing == '}' ? json_read(reader) : NULL;

		if (*closing == '}' && !(json_is_string(key) && json_read_literal(reader, ":")))
			fail(reader, "a key and ':' expected");
		else
			visit(reader, json_string_value(key), context);
	} while (json_read_literal(reader, ","));
	if (!json_read_literal(reader, closing))
		fail(reader, "',' or a closing bracket expected");
}

/* It takes the outer levels apart, as they may be long, and leaves deeper ones to jansson, which bounds their depth. */
static void skip_value(struct json_reader *reader, const char *key, void *context)
{
	unsigned *depth = context;

	if (++*depth < 4 && json_read_literal(reader, "["))
		read_items(reader, "]", skip_value, depth);
	else if (*depth < 4 && json_read_literal(reader, "{"))
		read_items(reader, "}", skip_value, depth);
	else
		json_decref(json_read(reader));
	--*depth;
}

void json_read_skip(struct json_reader *reader)
{
	skip_value(reader, NULL, &(unsigned){ 0 });
}

static bool read_container(struct json_reader *reader, const char *opening, const char *closing, json_visitor *visit,
			   void *context)
{
	bool found = json_read_literal(reader, opening);

	if (found)
		read_items(reader, closing, visit, context);
	else
		json_read_skip(reader);
	return found;
}

bool json_read_array(struct json_reader *reader, json_visitor *visit, void *context)
{
	return read_container(reader, "[", "]", visit, context);
}

bool json_read_object(struct json_reader *reader, json_visitor *visit, void *context)
{
	return read_container(reader, "{", "}", visit, context);
}

bool json_read_end(struct json_reader *reader)
{
	if (json_read_literal(reader, "") && fill(reader, 1))
		fail(reader, "end of file expected");
	bytes_clear(&reader->window);
	return !*reader->problem;
}
