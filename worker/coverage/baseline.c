#include "common/base/text/text.h"
#include "common/base/text/user_file.h"
#include "worker/coverage/deadcode_formats.h"

#define REMEDY "make one with `profctl deadcode --format json`"

struct reading {
	struct baseline *baseline;
	bool is_deadcode, has_binaries;
	bool has_functions, is_flawed; /* of the binary in hand */
	bool is_carried;
	size_t first_flawed; /* from 1 */
};

static void read_function(struct json_reader *reader, const char *key, void *context)
{
	struct reading *reading = context;
	json_auto_t *function = json_read(reader);

	if (!*json_get_text(function, "source_name"))
		reading->is_flawed = true;
	else if (!json_get_bool(function, "weak"))
		baseline_add(reading->baseline, (struct earlier_function){ json_get_text(function, "name"),
									   json_get_text(function, "source_name"),
									   json_get_text(function, "file"),
									   json_get_count(function, "size"),
									   json_get_count(function, "line") });
}

static void read_region(struct json_reader *reader, const char *key, void *context)
{
	struct reading *reading = context;
	json_auto_t *region = json_read(reader);

	if (!json_get_bool(region, "weak"))
		baseline_add_region(reading->baseline, (struct earlier_region){ json_get_text(region, "function"),
										json_get_text(region, "file"),
										json_get_count(region, "line"),
										json_get_count(region, "last_line"),
										reading->is_carried });
}

/* What was undecided then is carried on, so that it can still come back to life. */
static void read_changes_member(struct json_reader *reader, const char *key, void *context)
{
	struct reading *reading = context;

	reading->is_carried = true;
	if (streq(key, "undecided_regions"))
		json_read_array(reader, read_region, reading);
	else if (!streq(key, "undecided"))
		json_read_skip(reader);
	else if (!json_read_array(reader, read_function, reading))
		reading->is_flawed = true;
	reading->is_carried = false;
}

/* Of the next value, or of its `member`. */
static void read_inert(struct json_reader *reader, const char *member, char **text)
{
	json_auto_t *value = json_read(reader);

	free(*text);
	*text = text_inert(member ? json_get_text(value, member) : json_string_value(value) ?: "");
}

static void read_binary_member(struct json_reader *reader, const char *key, void *context)
{
	struct reading *reading = context;
	struct earlier_binary *binary = vec_last(&reading->baseline->binaries);

	if (streq(key, "path")) {
		read_inert(reader, NULL, &binary->path);
	} else if (streq(key, "build_id")) {
		read_inert(reader, NULL, &binary->build_id);
	} else if (streq(key, "evidence")) {
		read_inert(reader, "status", &binary->status);
	} else if (streq(key, "functions")) {
		reading->has_functions = json_read_array(reader, read_function, reading);
	} else if (streq(key, "regions")) {
		json_read_array(reader, read_region, reading);
	} else if (streq(key, "changes")) {
		json_read_object(reader, read_changes_member, reading);
	} else {
		json_read_skip(reader);
	}
}

static void read_binary(struct json_reader *reader, const char *key, void *context)
{
	struct reading *reading = context;
	struct baseline *baseline = reading->baseline;

	reading->has_functions = false;
	vec_push(&baseline->binaries, { xstrdup("") });
	json_read_object(reader, read_binary_member, reading);
	if (reading->is_flawed || !reading->has_functions || !*vec_last(&baseline->binaries)->path)
		reading->first_flawed = reading->first_flawed ?: baseline->binaries.count;
}

static void read_report_member(struct json_reader *reader, const char *key, void *context)
{
	struct reading *reading = context;

	if (streq(key, "report")) {
		json_auto_t *kind = json_read(reader);

		reading->is_deadcode = streq(json_string_value(kind) ?: "", "deadcode");
	} else if (streq(key, "sufficient")) {
		json_auto_t *sufficient = json_read(reader);

		reading->baseline->was_insufficient = json_is_false(sufficient);
	} else if (streq(key, "binaries")) {
		reading->has_binaries = json_read_array(reader, read_binary, reading);
	} else {
		json_read_skip(reader);
	}
}

int baseline_read(int fd, const char *path, struct baseline *baseline, struct error *err)
{
	struct json_reader reader = { fd };
	struct reading reading = { baseline };

	if (user_file_check(fd, path, MAX_BASELINE_BYTES, err) < 0)
		return err->code;
	json_read_literal(&reader, BYTE_ORDER_MARK);
	json_read_object(&reader, read_report_member, &reading);
	if (!json_read_end(&reader))
		return error_set(err, -EINVAL, "%s:%zu: not a JSON report (%s); " REMEDY, path, reader.newlines + 1,
				 reader.problem);
	if (!reading.is_deadcode || !reading.has_binaries)
		return error_set(err, -EINVAL, "%s is not a dead-code report; " REMEDY, path);
	if (reading.first_flawed)
		return error_set(err, -EINVAL, "%s: binary %zu lacks its path or its functions' names; " REMEDY, path,
				 reading.first_flawed);
	return 0;
}
