#include "collector/import/perf_data/header.h"

#include <sys/stat.h>

#include "common/base/io.h"

#define PIPE_HEADER_BYTES 16
#define MAX_SECTION_BYTES (64 * MIB)
#define MAX_HOST_NAME_BYTES 255
#define BUILD_ID_BYTES 20
#define MISC_BUILD_ID_SIZE (1 << 15)
#define EVENT_UPDATE_NAME 2

struct section {
	uint64_t offset, size;
};

struct file_header {
	char magic[8];
	uint64_t size, attr_size;
	struct section attrs, data, unused;
	uint64_t features[4];
};

/* A length, and that many bytes, which end in NULs. */
static const char *take_string(struct cursor *c)
{
	uint32_t size = cursor_u32(c);
	const char *text = cursor_take(c, size, 1);

	if (text && memchr(text, 0, size))
		return text;
	c->bad |= size > 0;
	return "";
}

static void read_build_id(struct perf_file *file, uint16_t misc, struct cursor *c)
{
	unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;

	cursor_u32(c);

	const uint8_t *id = cursor_take(c, 1, BUILD_ID_BYTES);
	size_t size = cursor_u32(c) & UINT8_MAX;
	const char *path = cursor_string(c);

	if (!(misc & MISC_BUILD_ID_SIZE))
		size = BUILD_ID_BYTES;
	c->bad |= size > BUILD_ID_BYTES;
	if (!c->bad && mode != PERF_RECORD_MISC_GUEST_KERNEL && mode != PERF_RECORD_MISC_GUEST_USER)
		recording_set_build_id(file->recording, path, id, size);
}

static void read_build_ids(struct perf_file *file, struct cursor *c)
{
	while (c->left && !c->bad) {
		cursor_u32(c);

		uint16_t misc = cursor_u16(c);
		size_t size = cursor_u16(c) - sizeof(struct perf_event_header);
		struct cursor entry = cursor_over(cursor_take(c, size, 1), size);

		read_build_id(file, misc, &entry);
		c->bad |= entry.bad;
	}
}

static void read_host_name(struct perf_file *file, struct cursor *c)
{
	const char *name = take_string(c);

	if (*name && !file->recording->host_name)
		file->recording->host_name = xstrndup(name, MAX_HOST_NAME_BYTES);
}

static void read_event_names(struct perf_file *file, struct cursor *c)
{
	uint32_t count = cursor_u32(c), attr_size = cursor_u32(c);

	for (uint32_t i = 0; i < count && !c->bad; i++) {
		cursor_take(c, attr_size, 1);

		uint32_t ids = cursor_u32(c);
		const char *name = take_string(c);

		cursor_take(c, ids, sizeof(uint64_t));
		if (i < file->events.all.count)
			file_event_set_name(file->events.all.items[i], name);
	}
}

static void read_directory_version(struct perf_file *file, struct cursor *c)
{
	file->has_parts = cursor_u64(c) > 0;
}

static void read_clock(struct perf_file *file, struct cursor *c)
{
	uint32_t version = cursor_u32(c);

	cursor_u32(c);

	uint64_t wall_ns = cursor_u64(c), clock_ns = cursor_u64(c);
	if (version == 1)
		file->recording->wall_offset_ns = (int64_t)(wall_ns - clock_ns);
}

static const struct feature {
	const char *name;
	void (*read)(struct perf_file *file, struct cursor *c);
} features[] = {
	[2] = { "table of build-ids", read_build_ids },
	[3] = { "host name", read_host_name },
	[12] = { "table of event names", read_event_names },
	[24] = { "directory version", read_directory_version },
	[29] = { "time of day", read_clock },
};

static bool is_wanted(uint64_t feature)
{
	return feature < ARRAY_SIZE(features) && features[feature].read;
}

static int read_feature(struct perf_file *file, uint64_t feature, struct cursor c, uint64_t offset, struct error *err)
{
	if (!is_wanted(feature) || !c.left)
		return 0;
	features[feature].read(file, &c);
	return c.bad ? malformed_at(err, offset, "the sizes in the %s do not fit", features[feature].name) : 0;
}

/* The first version of the structure left its size 0. */
static size_t attr_bytes(struct cursor attr)
{
	cursor_u32(&attr);

	uint32_t size = cursor_u32(&attr);
	return size ? size : PERF_ATTR_SIZE_VER0;
}

int perf_file_describe(struct perf_file *file, const struct raw_record *record, struct error *err)
{
	struct cursor c = record_body(record);

	if (record->header.type == TOOL_RECORD_ATTR) {
		size_t size = attr_bytes(c);
		const void *attr = cursor_take(&c, size, 1);

		if (attr)
			return file_events_add(&file->events, cursor_over(attr, size), c, record->offset, err);
	} else if (record->header.type == TOOL_RECORD_FEATURE) {
		uint64_t feature = cursor_u64(&c);

		if (!c.bad)
			return read_feature(file, feature, c, record->offset, err);
	} else if (record->header.type == TOOL_RECORD_BUILD_ID) {
		read_build_id(file, record->header.misc, &c);
	} else if (record->header.type == TOOL_RECORD_EVENT_UPDATE && cursor_u64(&c) == EVENT_UPDATE_NAME) {
		struct file_event *event = map_get(&file->events.by_id, cursor_u64(&c));

		file_event_set_name(event, cursor_string(&c));
	}
	return c.bad ? malformed_at(err, record->offset, "a record of type %u is too short for its fields",
				    record->header.type)
		     : 0;
}

static bool lies_within(struct section section, uint64_t file_size)
{
	return section.offset <= file_size && section.size <= file_size - section.offset;
}

static int load_section(const struct perf_file *file, struct section section, struct bytes *out, struct error *err)
{
	if (section.size > MAX_SECTION_BYTES)
		return malformed_at(err, section.offset, "a section of the header has over %" PRIu64 " MiB",
				    MAX_SECTION_BYTES / MIB);
	out->count = 0;
	vec_reserve(out, section.size);
	out->count = section.size;

	int r = pread_all(file->recording->source.fd, out->items, section.size, section.offset);
	return r < 0 ? error_set(err, r, "cannot read at byte %" PRIu64 ": %m", section.offset) : 0;
}

static int read_events(struct perf_file *file, const struct file_header *header, uint64_t file_size, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes table = { 0 }, ids = { 0 };
	uint64_t entry_size = header->attr_size, id_bytes = 0;

	if (entry_size < PERF_ATTR_SIZE_VER0 + sizeof(struct section) || header->attrs.size % entry_size)
		return malformed_at(err, offsetof(struct file_header, attr_size),
				    "a table of %" PRIu64 " bytes cannot hold events of %" PRIu64 " bytes each",
				    header->attrs.size, entry_size);
	if (!lies_within(header->attrs, file_size))
		return malformed_at(err, offsetof(struct file_header, attrs),
				    "the table of events ends after the file");
	if (load_section(file, header->attrs, &table, err) < 0)
		return err->code;

	for (size_t at = 0; at < table.count; at += entry_size) {
		struct cursor attr = cursor_over(table.items + at, entry_size - sizeof(struct section));
		struct section list;

		memcpy(&list, attr.pos + attr.left, sizeof(list));
		/* Lists that overlap would cost time out of all proportion to the file. */
		if (!lies_within(list, file_size - id_bytes))
			return malformed_at(err, header->attrs.offset + at + attr.left,
					    "an event's ids end after the file");
		id_bytes += list.size;
		if (load_section(file, list, &ids, err) < 0 ||
		    file_events_add(&file->events, attr, cursor_over(ids.items, ids.count), header->attrs.offset + at,
				    err) < 0)
			return err->code;
	}
	return 0;
}

/* After the data comes a table with the offset and size of one section for each bit that is set. */
static int read_features(struct perf_file *file, uint64_t bits, uint64_t file_size, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes content = { 0 };

	for (uint64_t at = file->data_end; bits; bits &= bits - 1, at += sizeof(struct section)) {
		unsigned feature = (unsigned)__builtin_ctzll(bits);
		struct section section;

		if (pread_all(file->recording->source.fd, &section, sizeof(section), at) < 0 ||
		    !lies_within(section, file_size))
			file->unfinished = true;
		else if (is_wanted(feature) && (load_section(file, section, &content, err) < 0 ||
						read_feature(file, feature, cursor_over(content.items, content.count),
							     section.offset, err) < 0))
			return err->code;
	}
	return 0;
}

/* perf writes the size of the data last. If there really is no data, the table of features stands in its place. */
static bool was_finished(const struct perf_file *file, const struct file_header *header, uint64_t file_size)
{
	struct section first;

	if (header->data.size)
		return lies_within(header->data, file_size);
	return pread_all(file->recording->source.fd, &first, sizeof(first), header->data.offset) == 0 &&
	       first.offset > header->data.offset && lies_within(first, file_size);
}

int perf_file_read_header(struct perf_file *file, struct error *err)
{
	struct file_header header = { 0 };
	int fd = file->recording->source.fd;
	struct stat status;

	if (fstat(fd, &status) < 0 || pread(fd, &header, sizeof(header), 0) < 0)
		return error_set(err, -errno, "cannot read it: %m");
	if (memcmp(header.magic, "2ELIFREP", sizeof(header.magic)) == 0)
		return error_set(
			err, -ENOTSUP,
			"it is from a big-endian machine; import the text of `perf script --show-mmap-events` instead");
	if (memcmp(header.magic, "PERFILE2", sizeof(header.magic)) != 0)
		return error_set(err, -ENOTSUP,
				 "it is in the first version of perf.data; import the text of `perf script "
				 "--show-mmap-events` instead");

	uint64_t file_size = (uint64_t)status.st_size;
	if (file_size < (header.size == PIPE_HEADER_BYTES ? PIPE_HEADER_BYTES : sizeof(header)))
		return malformed_at(err, file_size, "it ends within its header");
	file->data_end = file_size;
	if (header.size == PIPE_HEADER_BYTES) {
		file->data_start = PIPE_HEADER_BYTES;
		return 0;
	}
	if (header.size < sizeof(header) || header.size > file_size)
		return malformed_at(err, offsetof(struct file_header, size), "a header cannot have %" PRIu64 " bytes",
				    header.size);
	if (read_events(file, &header, file_size, err) < 0)
		return err->code;
	if (header.data.offset < header.size || header.data.offset > file_size)
		return malformed_at(err, offsetof(struct file_header, data),
				    "the records are said to start at byte %" PRIu64 " of %" PRIu64, header.data.offset,
				    file_size);

	file->data_start = header.data.offset;
	file->data_whole = was_finished(file, &header, file_size);
	file->unfinished = !file->data_whole;
	if (file->unfinished)
		return 0;
	file->data_end = header.data.offset + header.data.size;
	return read_features(file, header.features[0], file_size, err);
}
