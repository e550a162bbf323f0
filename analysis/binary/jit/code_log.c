#include "analysis/binary/jit/code_log.h"

#include <ctype.h>

#include "common/base/cursor.h"
#include "common/base/map.h"

#define BUFFER_BYTES (64 * KIB)
#define HASHED_BYTES 256

#define DUMP_MAGIC 0x4a695444
#define DUMP_HEADER_BYTES 40
#define DUMP_HAS_CPU_TIMESTAMPS 1
#define RECORD_HEADER_BYTES 16
/* The fixed part of the longest record that is read. */
#define RECORD_FIXED_BYTES 64

enum dump_record {
	DUMP_CODE_LOAD = 0,
	DUMP_CODE_MOVE = 1,
};

void code_log_clear(struct code_log *log)
{
	bytes_clear(&log->buffer);
}

/* What the buffer has from the log's offset on. If that is less than `wanted`, it is filled first. */
static struct cursor view(struct code_log *log, size_t wanted)
{
	uint64_t skipped = log->offset - log->buffer_offset;

	if (skipped > log->buffer.count || log->buffer.count - skipped < MIN(wanted, log->size - log->offset)) {
		const size_t size = MIN(MIN(BUFFER_BYTES, log->size - log->offset), *log->budget);

		log->buffer.count = skipped = 0;
		vec_reserve(&log->buffer, BUFFER_BYTES);

		const ssize_t got = pread(log->fd, log->buffer.items, size, (off_t)log->offset);
		log->buffer.count = (size_t)MAX(got, 0);
		log->buffer_offset = log->offset;
		*log->budget -= size;
	}
	return cursor_over(log->buffer.items + skipped, log->buffer.count - skipped);
}

/* When the file reached that size, if it grew evenly between two looks at it. */
static uint64_t written_ns(const struct code_log *log, uint64_t size)
{
	const struct jit_growths *growths = log->growths;
	const size_t at = vec_upper_bound(growths, size, size - 1);

	if (at == growths->count)
		return growths->count ? log->round->now_ns : 0;

	const struct jit_growth *growth = &growths->items[at];
	const uint64_t before = at ? growth[-1].size : 0;
	return growth->after_ns + (uint64_t)((double)(growth->by_ns - growth->after_ns) * (double)(size - before) /
					     (double)(growth->size - before));
}

/* A number and the blanks after it. Java puts 0x before it. */
static uint64_t take_hex(struct cursor *c)
{
	uint64_t value = 0;
	size_t digits = 0;

	if (c->left > 2 && c->pos[0] == '0' && tolower(c->pos[1]) == 'x')
		cursor_take(c, 2, 1);
	for (; !c->bad && c->left && isxdigit(*c->pos); digits++) {
		const int digit = tolower(cursor_u8(c));

		value = value << 4 | (uint64_t)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
	}
	c->bad |= !digits || digits > 16 || !c->left || !isblank(*c->pos);
	while (!c->bad && c->left && isblank(*c->pos))
		cursor_u8(c);
	return value;
}

/* "START SIZE NAME". Both readers return the length of what they read, or 0 if it is not all there yet. */
static uint64_t read_line(struct code_log *log, struct code_event *event)
{
	struct cursor c = view(log, 1);
	const uint8_t *end = memchr(c.pos, '\n', c.left);

	if (!end) {
		c = view(log, BUFFER_BYTES);
		end = memchr(c.pos, '\n', c.left);
	}
	if (!end && c.left < BUFFER_BYTES && !(log->round->ended && c.left == log->size - log->offset))
		return 0;

	const uint8_t *line = c.pos;
	const size_t length = end ? (size_t)(end - line) + 1 : c.left;
	c.left = end ? length - 1 : length;

	const uint64_t start = take_hex(&c), size = take_hex(&c);
	if (!c.bad && c.left)
		event->code = (struct jit_code){ start, start + size, log->offset + (uint64_t)(c.pos - line) };
	return length;
}

static uint64_t read_record(struct code_log *log, struct code_event *event)
{
	struct cursor c = view(log, RECORD_FIXED_BYTES);
	const uint32_t kind = cursor_u32(&c), length = cursor_u32(&c);
	const uint64_t time_ns = cursor_u64(&c);

	if (c.bad || length < RECORD_HEADER_BYTES || length > log->size - log->offset ||
	    c.left < MIN(length, RECORD_FIXED_BYTES) - RECORD_HEADER_BYTES)
		return 0;
	if (kind != DUMP_CODE_LOAD && kind != DUMP_CODE_MOVE)
		return length;
	c.left = MIN(c.left, length - RECORD_HEADER_BYTES);

	const uint8_t *body = cursor_take(&c, 2, sizeof(uint64_t)); /* the process and thread, and the address again */
	const uint64_t moved_from = kind == DUMP_CODE_MOVE ? cursor_u64(&c) : 0;
	const uint64_t start = cursor_u64(&c), size = cursor_u64(&c);
	cursor_u64(&c); /* the code's number */
	if (c.bad || (kind == DUMP_CODE_MOVE ? !moved_from : !c.left))
		return length;
	*event = (struct code_event){
		.code = { start, start + size, log->offset + RECORD_HEADER_BYTES + (uint64_t)(c.pos - body) },
		.time_ns = log->has_times && time_ns <= log->round->now_ns ? time_ns : 0,
		.moved_from = moved_from,
	};
	return length;
}

static bool read_dump_header(struct code_log *log)
{
	uint8_t header[DUMP_HEADER_BYTES] = { 0 };
	struct cursor c = cursor_over(header, sizeof(header));

	if (pread(log->fd, header, sizeof(header), 0) != sizeof(header) || cursor_u32(&c) != DUMP_MAGIC)
		return false;
	cursor_u32(&c); /* the version */

	const uint32_t length = cursor_u32(&c);
	cursor_take(&c, 5, sizeof(uint32_t)); /* the machine, padding, the process and a time */
	log->has_times = !(cursor_u64(&c) & DUMP_HAS_CPU_TIMESTAMPS);
	log->offset = MAX(log->offset, MAX(length, DUMP_HEADER_BYTES));
	return true;
}

bool code_log_next(struct code_log *log, struct code_event *ret)
{
	const bool is_dump = log->round->format == JIT_DUMP;

	if (is_dump && !log->buffer.items && !read_dump_header(log))
		return false;
	while (log->offset < log->size) {
		struct code_event event = { 0 };
		const uint64_t length = (is_dump ? read_record : read_line)(log, &event);
		const bool is_code = event.code.end > event.code.start;

		log->behind = !length;
		if (length && is_code && !event.time_ns)
			event.time_ns = written_ns(log, log->offset + length);
		if (!length || (is_code && event.time_ns > log->round->until_ns))
			return false;
		log->offset += length;
		if (is_code) {
			*ret = event;
			return true;
		}
	}
	return false;
}

const char *code_log_name(const struct code_log *log, uint64_t name_offset)
{
	static char name[JIT_NAME_BYTES + 1];
	const ssize_t size = pread(log->fd, name, JIT_NAME_BYTES, (off_t)name_offset);

	name[MAX(size, 0)] = '\0';
	if (log->round->format == JIT_PERF_MAP)
		name[strcspn(name, "\r\n")] = '\0';
	return name;
}

uint64_t code_log_hash(const struct code_log *log)
{
	uint8_t ends[2][HASHED_BYTES] = { 0 };
	const size_t size = MIN(log->offset, HASHED_BYTES);

	if (pread(log->fd, ends[0], size, 0) < 0 || pread(log->fd, ends[1], size, (off_t)(log->offset - size)) < 0)
		return 0;
	return hash_bytes(ends, sizeof(ends));
}
