/*
 * The .profraw files that instrumented programs write, versions 8 (LLVM 14 to 17), 9 (18) and 10 (19 to 22).
 * A file is one or more profiles, a program's and its libraries'. Each is a header, build-ids, function records,
 * counters, bitmaps, names, vtables and value profiles. A record finds its name by MD5.
 */
#include <inttypes.h>
#include <zlib.h>

#include "collector/import/llvm/formats.h"
#include "common/base/cursor.h"
#include "common/base/io.h"
#include "common/base/text/text.h"

#define MAX_FILE_BYTES GIB
/* Names are compressed, and records may share names and counters, so the file's size bounds neither. */
#define MAX_EXPANDED_BYTES GIB
#define MAX_DEFLATE_RATIO 1032

#define FIRST_VERSION 8
#define LAST_VERSION 10
#define BYTE_COVERAGE (UINT64_C(1) << 60)
#define ENTRY_ONLY (UINT64_C(1) << 61)
#define TEMPORAL (UINT64_C(1) << 63)
#define VTABLE_BYTES 24
#define NAME_SEPARATOR '\1'

/* From libiberty, which does not install its header for this. */
void *md5_buffer(const char *buffer, size_t size, void *digest);

struct reader {
	struct llvm_profile *profile;
	const uint8_t *start;
	struct cursor file;
	uint64_t expanded_bytes;
	struct map build_ids; /* hash to 1 + the index in the profile's */
	struct error *err;
};

/* One profile of the file. */
struct part {
	uint32_t version;
	uint64_t flags, counters_delta, value_kinds;
	size_t record_bytes, counter_bytes, build_id;
	struct cursor build_ids, records, counters, packed_names;
	struct strings name_lists;
	struct map names; /* MD5 to a name in one of the lists */
	bool has_values;
};

static void part_clear(struct part *part)
{
	strings_clear(&part->name_lists);
	map_clear(&part->names);
}

static int refuse(const struct reader *reader, const uint8_t *at, const char *cause)
{
	return error_set(reader->err, -EBADMSG,
			 "byte %td: %s; the file is damaged or cut short, so run the program again", at - reader->start,
			 cause);
}

static int expand_by(struct reader *reader, uint64_t bytes)
{
	reader->expanded_bytes += bytes;
	if (reader->expanded_bytes > MAX_EXPANDED_BYTES)
		return error_set(reader->err, -EFBIG, "its names and counts take over 1 GiB; " LLVM_TEXT_WAY_OUT);
	return 0;
}

static struct cursor take_section(struct cursor *c, uint64_t count, size_t size)
{
	const void *start = cursor_take(c, count, size);

	return cursor_over(start, start ? count * size : 0);
}

static struct cursor take_padded(struct cursor *c, uint64_t bytes)
{
	struct cursor section = take_section(c, bytes, 1);

	cursor_take(c, -bytes % 8, 1);
	return section;
}

static void skip_zeroes(struct cursor *c)
{
	while (c->left && !*c->pos)
		cursor_u8(c);
}

static uint64_t field_since(struct cursor *c, const struct part *part, uint32_t version)
{
	return part->version >= version ? cursor_u64(c) : 0;
}

static int read_version(struct reader *reader, struct part *part)
{
	const uint8_t *at = reader->file.pos;

	if (cursor_u64(&reader->file) != LLVM_RAW_MAGIC)
		return refuse(reader, at, "what follows a profile is not another profile");
	part->flags = cursor_u64(&reader->file);
	part->version = (uint32_t)part->flags;
	if (reader->file.bad)
		return refuse(reader, at, "the header is incomplete");
	if (part->version < FIRST_VERSION || part->version > LAST_VERSION)
		return error_set(reader->err, -ENOTSUP,
				 "it is a raw profile of version %" PRIu32
				 ", and only versions 8 to 10 (LLVM 14 to 22) are "
				 "read; " LLVM_TEXT_WAY_OUT ", of the compiler's own release",
				 part->version);

	const bool byte_coverage = part->flags & BYTE_COVERAGE, entry_only = part->flags & ENTRY_ONLY;
	if (at != reader->start && byte_coverage != reader->profile->byte_coverage)
		return error_set(
			reader->err, -ENOTSUP,
			"byte %td: it joins profiles of coverage and of counts; put %%m in LLVM_PROFILE_FILE, so "
			"that each binary has its own file",
			at - reader->start);
	reader->profile->byte_coverage = byte_coverage;
	reader->profile->entry_only = entry_only && (at == reader->start || reader->profile->entry_only);
	part->counter_bytes = byte_coverage ? 1 : 8;
	part->record_bytes = part->version >= 9 ? 64 : 48;
	return 0;
}

/* Reads the rest of the header, and leaves the file at the value profiles. */
static int find_sections(struct reader *reader, struct part *part)
{
	struct cursor *c = &reader->file;
	const uint8_t *at = c->pos;
	const uint64_t id_bytes = cursor_u64(c), records = cursor_u64(c), before_counters = cursor_u64(c);
	const uint64_t counters = cursor_u64(c), after_counters = cursor_u64(c);
	const uint64_t bitmap_bytes = field_since(c, part, 9), after_bitmap = field_since(c, part, 9);
	const uint64_t name_bytes = cursor_u64(c);

	part->counters_delta = cursor_u64(c);
	cursor_take(c, part->version >= 9 ? 2 : 1, 8); /* where the bitmaps and the names were in memory */

	const uint64_t vtables = field_since(c, part, 10), vtable_name_bytes = field_since(c, part, 10);
	part->value_kinds = cursor_u64(c) + 1;
	if (c->bad)
		return refuse(reader, at, "the header is incomplete");
	if (part->value_kinds != (part->version >= 10 ? 3 : 2))
		return error_set(reader->err, -ENOTSUP,
				 "byte %td: the header has an unknown number of value kinds; " LLVM_TEXT_WAY_OUT,
				 c->pos - 8 - reader->start);
	part->build_ids = take_section(c, id_bytes, 1);
	part->records = take_section(c, records, part->record_bytes);
	cursor_take(c, before_counters, 1);
	part->counters = take_section(c, counters, part->counter_bytes);
	cursor_take(c, after_counters, 1);
	cursor_take(c, bitmap_bytes, 1);
	cursor_take(c, after_bitmap, 1);
	part->packed_names = take_padded(c, name_bytes);
	cursor_take(c, vtables, VTABLE_BYTES);
	take_padded(c, vtable_name_bytes);
	if (c->bad)
		return refuse(reader, c->pos, "a section reaches past the end of the file");
	if (counters && !records)
		return error_set(reader->err, -ENOTSUP,
				 "it has counters but no functions, which were left in the binary; " LLVM_TEXT_WAY_OUT
				 ", adding --debug-info=BINARY or --binary-file=BINARY");
	/* Continuous mode declares value sites, and never writes their values. */
	part->has_values = c->left && *c->pos != (uint8_t)LLVM_RAW_MAGIC;
	return 0;
}

static int read_build_ids(struct reader *reader, struct part *part)
{
	struct strings *known = &reader->profile->build_ids;

	while (part->build_ids.left) {
		const uint8_t *at = part->build_ids.pos;
		const struct cursor id = take_padded(&part->build_ids, cursor_u64(&part->build_ids));

		if (part->build_ids.bad || !id.left)
			return refuse(reader, at, "a build-id has an impossible length");

		const size_t index = llvm_index_of(&reader->build_ids, hash_bytes(id.pos, id.left), known->count);
		if (index == known->count)
			vec_push(known, text_hex(id.pos, id.left));
		part->build_id = part->build_id ?: index + 1;
	}
	return 0;
}

static void index_names(struct part *part, char *list)
{
	for (char *name; (name = strsep(&list, (const char[]){ NAME_SEPARATOR, '\0' }));) {
		uint64_t digest[2];

		if (!*name)
			continue;
		md5_buffer(name, strlen(name), digest);
		map_put(&part->names, digest[0], name);
	}
}

/* Each object file gave one list. */
static int read_names(struct reader *reader, struct part *part)
{
	struct cursor *c = &part->packed_names;

	for (; c->left; skip_zeroes(c)) {
		const uint8_t *at = c->pos;
		const uint64_t plain = cursor_uleb(c), packed = cursor_uleb(c);
		const uint8_t *data = cursor_take(c, packed ? packed : plain, 1);
		uLongf unpacked = plain;

		if (!data || (packed && plain > packed * MAX_DEFLATE_RATIO))
			return refuse(reader, at, "a list of names has an impossible length");
		if (expand_by(reader, plain) < 0)
			return reader->err->code;

		char *list = xcalloc(plain + 1, 1);
		vec_push(&part->name_lists, list);
		if (!packed)
			memcpy(list, data, plain);
		else if (uncompress((Bytef *)list, &unpacked, data, packed) != Z_OK || unpacked != plain)
			return refuse(reader, at, "a list of names cannot be decompressed");
		index_names(part, list);
	}
	return 0;
}

/* Its size, then for each kind the number of values at each site, and the values with their counts. */
static int read_values(struct reader *reader, struct llvm_function *function)
{
	const uint8_t *at = reader->file.pos;
	const uint64_t size = cursor_u32(&reader->file);
	uint32_t kinds = cursor_u32(&reader->file);
	struct cursor c = take_section(&reader->file, size - 8, 1);

	for (; kinds && !c.bad; kinds--) {
		cursor_u32(&c);
		for (struct cursor sites = take_padded(&c, cursor_u32(&c)); sites.left && !c.bad;) {
			for (unsigned values = cursor_u8(&sites); values; values--) {
				cursor_u64(&c);

				const uint64_t count = cursor_u64(&c);
				function->max_target = MAX(function->max_target, count);
			}
		}
	}
	return reader->file.bad || c.bad || size % 8 ? refuse(reader, at, "a value profile is incomplete") : 0;
}

/* `distance` is the record's from the first, since its pointer to the counters is relative to itself. */
static int read_record(struct reader *reader, struct part *part, uint64_t distance)
{
	struct llvm_profile *profile = reader->profile;
	struct cursor record = take_section(&part->records, 1, part->record_bytes), counters = part->counters;
	const uint8_t *at = record.pos;
	const char *name = map_get(&part->names, cursor_u64(&record));

	cursor_u64(&record); /* the hash of its control flow */
	cursor_take(&counters, cursor_u64(&record) - part->counters_delta + distance, 1);
	cursor_take(&record, part->version >= 9 ? 3 : 2, 8); /* pointers to its bitmap, code and values */

	struct cursor own = take_section(&counters, cursor_u32(&record), part->counter_bytes);
	const bool has_sites = cursor_uint(&record, 2 * part->value_kinds);

	if (!name)
		return refuse(reader, at, "a function's name is not among the names");
	if (!own.left)
		return refuse(reader, at, "a function's counters are not among the counters");
	if ((part->flags & TEMPORAL) && !cursor_take(&own, 1, 8))
		return refuse(reader, at, "a function has no room for its timestamp");

	const size_t count = own.left / part->counter_bytes;
	if (expand_by(reader, strlen(name) + count * sizeof(uint64_t)) < 0)
		return reader->err->code;
	vec_push(&profile->functions, { xstrdup(name), profile->counts.count, count, part->build_id });
	/* A coverage byte starts as 0xff, and the function clears it. */
	while (own.left)
		vec_push(&profile->counts, profile->byte_coverage ? !cursor_u8(&own) : cursor_u64(&own));
	return has_sites && part->has_values ? read_values(reader, vec_last(&profile->functions)) : 0;
}

static int read_part(struct reader *reader)
{
	CLEANUP(part_clear) struct part part = { 0 };

	if (read_version(reader, &part) < 0 || find_sections(reader, &part) < 0 || read_build_ids(reader, &part) < 0 ||
	    read_names(reader, &part) < 0)
		return reader->err->code;
	for (uint64_t distance = 0; part.records.left; distance += part.record_bytes)
		if (read_record(reader, &part, distance) < 0)
			return reader->err->code;
	return 0;
}

int llvm_raw_read(struct llvm_profile *profile, int fd, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes file = { 0 };
	int r = pread_file(fd, MAX_FILE_BYTES, &file);

	if (r == -EFBIG)
		return error_set(err, r, "it is over 1 GiB; " LLVM_TEXT_WAY_OUT);
	if (r < 0)
		return error_set(err, r, "cannot read it: %m");

	struct reader reader = { profile, file.items, cursor_over(file.items, file.count), .err = err };
	while (reader.file.left && (r = read_part(&reader)) == 0)
		skip_zeroes(&reader.file);
	map_clear(&reader.build_ids);
	return r;
}
