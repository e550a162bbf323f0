/*
 * What `llvm-profdata merge --text` writes: flags, then for each function its name, hash and counters, and perhaps
 * bitmap bytes and value profiles. Every item is a line, and every list begins with its length.
 */
#include <inttypes.h>
#include <strings.h>

#include "collector/import/llvm/formats.h"

#define FLAG_BYTE_COVERAGE ":single_byte_coverage"
#define FLAG_TRACES ":temporal_prof_traces"

/* After the first failure there are no more lines and every number is 0, so that only loops need to check. */
struct reader {
	struct llvm_profile *profile;
	struct lines *lines;
	char *line; /* the next to be taken, or NULL at the end */
	bool failed;
	struct error *err;
};

static bool is_flag(const char *line)
{
	static const char *const flags[] = {
		":ir",
		":fe",
		":csir",
		":entry_first",
		":not_entry_first",
		":instrument_loop_entries",
		FLAG_BYTE_COVERAGE,
		FLAG_TRACES,
	};

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (strcasecmp(line, flags[i]) == 0)
			return true;
	return false;
}

static bool parse_number(const char *text, uint64_t *ret)
{
	text += strspn(text, BLANKS);
	return starts_with(text, "0x") ? scan_hex(&text, ret) && !*text : llvm_parse_count(text, ret);
}

/* An address as `perf script -F ip` prints it. The lines after it may happen to have only decimal digits. */
static bool is_address(const char *line)
{
	line += strspn(line, " \t");
	return strlen(line) >= 4 && !line[strspn(line, "0123456789abcdefABCDEF")] && strpbrk(line, "0123456789");
}

bool llvm_text_recognises(char *const lines[3])
{
	uint64_t number;

	/* The front end's profiles have no flag. */
	return is_flag(lines[0]) || (lines[2] && !is_address(lines[0]) && !parse_number(lines[0], &number) &&
				     parse_number(lines[1], &number) && parse_number(lines[2], &number));
}

static void advance(struct reader *reader)
{
	const int r = reader->failed ? 0 : llvm_next_line(reader->lines, &reader->line, reader->err);

	reader->failed |= r < 0;
	if (r <= 0)
		reader->line = NULL;
}

static void refuse(struct reader *reader, const char *expected)
{
	if (reader->line)
		error_set(reader->err, -EBADMSG,
			  "line %" PRIu64 ": expected %s, not '%.60s'; write the file again with llvm-profdata",
			  reader->lines->number, expected, reader->line);
	else if (!reader->failed)
		error_set(reader->err, -EBADMSG, "it ends after line %" PRIu64 ", before %s; was it cut short?",
			  reader->lines->number, expected);
	reader->failed = true;
	reader->line = NULL;
}

static uint64_t take_number(struct reader *reader, const char *what)
{
	uint64_t number = 0;

	if (!reader->line || !parse_number(reader->line, &number))
		refuse(reader, what);
	advance(reader);
	return reader->failed ? 0 : number;
}

static void skip_traces(struct reader *reader)
{
	uint64_t traces = take_number(reader, "the number of traces");

	take_number(reader, "the number of traces seen");
	for (; traces && !reader->failed; traces--) {
		take_number(reader, "a trace's weight");
		if (!reader->line)
			refuse(reader, "a trace's functions");
		advance(reader);
	}
}

static void read_flag(struct reader *reader)
{
	const bool has_traces = strcasecmp(reader->line, FLAG_TRACES) == 0;

	reader->profile->byte_coverage |= strcasecmp(reader->line, FLAG_BYTE_COVERAGE) == 0;
	if (!is_flag(reader->line))
		refuse(reader, "a known flag, such as :ir");
	advance(reader);
	if (has_traces)
		skip_traces(reader);
}

static void skip_bitmap(struct reader *reader)
{
	uint64_t bytes;

	/* Anything else after a dollar is the next function's name. */
	if (!reader->line || reader->line[0] != '$' || !parse_number(reader->line + 1, &bytes))
		return;
	for (advance(reader); bytes && !reader->failed; bytes--)
		take_number(reader, "a bitmap byte");
}

static void read_value_site(struct reader *reader, struct llvm_function *function)
{
	uint64_t values = take_number(reader, "the number of a site's values"), count = 0;

	for (; values && !reader->failed; values--) {
		if (!reader->line || !llvm_cut_count(reader->line, &count))
			refuse(reader, "VALUE:COUNT");
		function->max_target = MAX(function->max_target, count);
		advance(reader);
	}
}

static void read_values(struct reader *reader, struct llvm_function *function)
{
	uint64_t kinds;

	if (!reader->line || !parse_number(reader->line, &kinds))
		return;
	if (!kinds || kinds > UINT8_MAX)
		refuse(reader, "a function's name or the number of its value kinds");
	for (advance(reader); kinds && !reader->failed; kinds--) {
		take_number(reader, "a value kind");
		for (uint64_t sites = take_number(reader, "the number of value sites"); sites && !reader->failed;
		     sites--)
			read_value_site(reader, function);
	}
}

static void read_function(struct reader *reader)
{
	struct llvm_profile *profile = reader->profile;
	uint64_t counters;

	vec_push(&profile->functions, { .name = xstrdup(reader->line), .first = profile->counts.count });
	struct llvm_function *function = vec_last(&profile->functions);

	advance(reader);
	take_number(reader, "a function's hash");
	if (reader->line && parse_number(reader->line, &counters) && !counters)
		refuse(reader, "at least one counter");
	counters = take_number(reader, "the number of counters");
	for (; function->count < counters && !reader->failed; function->count++) {
		const uint64_t count = take_number(reader, "a count below 2^64");

		/* Merging adds the flags of several runs up. */
		vec_push(&profile->counts, profile->byte_coverage ? count != 0 : count);
	}
	skip_bitmap(reader);
	read_values(reader, function);
}

int llvm_text_read(struct llvm_profile *profile, struct lines *lines, struct error *err)
{
	struct reader reader = { profile, lines, .err = err };

	advance(&reader);
	while (reader.line && reader.line[0] == ':')
		read_flag(&reader);
	while (reader.line && !is_flag(reader.line))
		read_function(&reader);
	if (reader.line)
		return error_set(err, -EBADMSG,
				 "line %" PRIu64
				 ": a flag follows a function; join profiles with `llvm-profdata merge --text`",
				 lines->number);
	return reader.failed ? err->code : 0;
}
