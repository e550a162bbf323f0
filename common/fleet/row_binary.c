#include "common/fleet/row_binary.h"

#include "common/base/text/text.h"

#define DESCRIBE(name, field, server_type, size) { server_type, size },
static const struct {
	const char *name;
	size_t size;
} types[] = { ROW_TYPES(DESCRIBE) };

static bool is_numbers(enum row_type type)
{
	return type == ROW_U8S || type == ROW_U64S || type == ROW_COUNTS || type == ROW_TIMES;
}

void row_clear(void *any)
{
	struct row *row = any;

	for (const struct row_column *column = row->columns; column->name; column++) {
		void *field = (char *)row + column->offset;

		if (is_numbers(column->type)) {
			row_numbers_clear(field);
		} else if (column->type == ROW_TEXTS) {
			strings_clear(field);
		} else if (column->type == ROW_U64_LISTS) {
			row_field_U64_LISTS *lists = field;

			vec_each(list, lists)
				row_numbers_clear(list);
			vec_clear(lists);
		}
	}
	strings_clear(&row->texts);
}

char *row_list_columns(const struct row_column *columns, bool with_types)
{
	char *list = NULL;

	for (const struct row_column *column = columns; column->name; column++)
		text_append(&list, "%s%s%s%s", list ? ", " : "", column->name, with_types ? " " : "",
			    with_types ? types[column->type].name : "");
	return list;
}

void row_put_blob(struct bytes *out, const void *data, size_t size)
{
	bytes_append_uleb(out, size);
	bytes_append(out, data, size);
}

static void put_text(struct bytes *out, const char *text)
{
	row_put_blob(out, text, text ? strlen(text) : 0);
}

static void put_numbers(struct bytes *out, const struct row_numbers *numbers, size_t size)
{
	bytes_append_uleb(out, numbers->count);
	vec_each(number, numbers)
		bytes_append(out, number, size);
}

void row_put(struct bytes *out, const struct row *row)
{
	for (const struct row_column *column = row->columns; column->name; column++) {
		const void *field = (const char *)row + column->offset;
		const size_t size = types[column->type].size;
		const row_field_U64_LISTS *lists = field;
		const struct strings *texts = field;
		const struct cursor *blob = field;

		if (column->type == ROW_TEXT) {
			put_text(out, *(const char *const *)field);
		} else if (column->type == ROW_BLOB) {
			row_put_blob(out, blob->pos, blob->left);
		} else if (column->type == ROW_TEXTS) {
			bytes_append_uleb(out, texts->count);
			vec_each(text, texts)
				put_text(out, *text);
		} else if (column->type == ROW_U64_LISTS) {
			bytes_append_uleb(out, lists->count);
			vec_each(list, lists)
				put_numbers(out, list, size);
		} else if (is_numbers(column->type)) {
			put_numbers(out, field, size);
		} else {
			bytes_append(out, field, size);
		}
	}
}

size_t row_take_count(struct cursor *c)
{
	uint64_t count = cursor_uleb(c);

	c->bad |= count > c->left;
	return c->bad ? 0 : count;
}

struct cursor row_take_blob(struct cursor *c)
{
	const size_t size = row_take_count(c);

	return cursor_over(cursor_take(c, size, 1), size);
}

char *row_blob_text(struct cursor blob)
{
	return xstrndup(blob.pos ? (const char *)blob.pos : "", blob.left);
}

static const char *take_text(struct cursor *c, struct strings *owner)
{
	CLEANUP(freep) char *raw = row_blob_text(row_take_blob(c));

	vec_push(owner, text_inert(raw));
	return *vec_last(owner);
}

static uint64_t take_number(struct cursor *c, enum row_type type)
{
	const uint64_t number = cursor_uint(c, types[type].size);

	if (type == ROW_COUNT || type == ROW_COUNTS)
		return MIN(number, COUNT_MAX);
	return (type == ROW_TIME || type == ROW_TIMES) && (int64_t)number < 0 ? 0 : number;
}

bool row_take_next(struct cursor *reply, struct row *row)
{
	row_clear(row);
	if (!row->following) {
		reply->bad |= reply->left;
		return false;
	}
	row->following--;
	for (const struct row_column *column = row->columns; column->name; column++) {
		void *field = (char *)row + column->offset;

		if (column->type == ROW_TEXT) {
			*(const char **)field = take_text(reply, &row->texts);
		} else if (column->type == ROW_BLOB) {
			*(struct cursor *)field = row_take_blob(reply);
		} else if (column->type == ROW_TEXTS) {
			for (size_t left = row_take_count(reply); left && !reply->bad; left--)
				take_text(reply, field);
		} else if (is_numbers(column->type)) {
			for (size_t left = row_take_count(reply); left && !reply->bad; left--)
				vec_push((struct row_numbers *)field, take_number(reply, column->type));
		} else {
			memcpy(field, &(uint64_t){ take_number(reply, column->type) }, sizeof(uint64_t));
		}
	}
	return !reply->bad;
}
