/*
 * What `llvm-profdata merge --text` writes: flags, then for each function its name, hash and counters, and perhaps
 * bitmap bytes and value profiles. Every item is a line, and every list begins with its length.
 */
#include <inttypes.h>
#include <strings.h>

#include "collector/import/llvm/formats.h"

#define FLAG_BYTE_COVERAGE ":single_byte_coverage"
#define FLAG_TRACES ":temporal_prof_traces"

struct reader {
	struct llvm_profile *profile;
	struct lines *lines;
	char *line; /* the next to be taken, or NULL at the end */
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

/* As `perf script -F ip` prints them. The addresses after it may happen to have only decimal digits. */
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

static int advance(struct reader *reader)
{
	int r = llvm_next_line(reader->lines, &reader->line, reader->err);

	if (r <= 0)
		reader->line = NULL;
	return MIN(r, 0);
}

static int refuse(const struct reader *reader, const char *expected)
{
	if (!reader->line)
		return error_set(reader->err, -EBADMSG, "it ends after line %" PRIu64 ", before %s; was it cut short?",
				 reader->lines->number, expected);
	return error_set(reader->err, -EBADMSG,
			 "line %" PRIu64 ": expected %s, not '%.60s'; write the file again with llvm-profdata",
			 reader->lines->number, expected, reader->line);
}

static int take_number(struct reader *reader, const char *what, uint64_t *ret)
{
	return reader->line && parse_number(reader->line, ret) ? advance(reader) : refuse(reader, what);
}

static int skip_traces(struct reader *reader)
{
	uint64_t traces = 0, ignored;

	if (take_number(reader, "the number of traces", &traces) < 0 ||
	    take_number(reader, "the number of traces seen", &ignored) < 0)
		return reader->err->code;
	for (; traces; traces--) {
		if (take_number(reader, "a trace's weight", &ignored) < 0 ||
		    (reader->line ? advance(reader) : refuse(reader, "a trace's functions")) < 0)
			return reader->err->code;
	}
	return 0;
}

static int read_flags(struct reader *reader)
{
	while (reader->line && reader->line[0] == ':') {
		const bool has_traces = strcasecmp(reader->line, FLAG_TRACES) == 0;

		if (!is_flag(reader->line))
			return refuse(reader, "a known flag, such as :ir");
		reader->profile->byte_coverage |= strcasecmp(reader->line, FLAG_BYTE_COVERAGE) == 0;
		if (advance(reader) < 0 || (has_traces && skip_traces(reader) < 0))
			return reader->err->code;
	}
	return 0;
}

static int skip_bitmap(struct reader *reader)
{
	uint64_t bytes, ignored;

	/* Anything else after a dollar is the next function's name. */
	if (!reader->line || reader->line[0] != '$' || !parse_number(reader->line + 1, &bytes))
		return 0;
	if (advance(reader) < 0)
		return reader->err->code;
	for (; bytes; bytes--)
		if (take_number(reader, "a bitmap byte", &ignored) < 0)
			return reader->err->code;
	return 0;
}

static int read_value_site(struct reader *reader, struct llvm_function *function)
{
	uint64_t values = 0, count;

	if (take_number(reader, "the number of a site's values", &values) < 0)
		return reader->err->code;
	for (; values; values--) {
		if (!reader->line || !llvm_cut_count(reader->line, &count))
			return refuse(reader, "VALUE:COUNT");
		function->max_target = MAX(function->max_target, count);
		if (advance(reader) < 0)
			return reader->err->code;
	}
	return 0;
}

static int read_values(struct reader *reader, struct llvm_function *function)
{
	uint64_t kinds, kind, sites = 0;

	if (!reader->line || !parse_number(reader->line, &kinds))
		return 0;
	if (!kinds || kinds > UINT8_MAX)
		return refuse(reader, "a function's name or the number of its value kinds");
	if (advance(reader) < 0)
		return reader->err->code;
	for (; kinds; kinds--) {
		if (take_number(reader, "a value kind", &kind) < 0 ||
		    take_number(reader, "the number of value sites", &sites) < 0)
			return reader->err->code;
		for (; sites; sites--)
			if (read_value_site(reader, function) < 0)
				return reader->err->code;
	}
	return 0;
}

static int read_function(struct reader *reader)
{
	struct llvm_profile *profile = reader->profile;
	uint64_t hash, counters = 0, count = 0;

	if (is_flag(reader->line))
		return error_set(reader->err, -EBADMSG,
				 "line %" PRIu64
				 ": a flag follows a function; join profiles with `llvm-profdata merge --text`",
				 reader->lines->number);
	vec_push(&profile->functions, { .name = xstrdup(reader->line), .first = profile->counts.count });

	struct llvm_function *function = vec_last(&profile->functions);
	if (advance(reader) < 0 || take_number(reader, "a function's hash", &hash) < 0)
		return reader->err->code;
	if (reader->line && parse_number(reader->line, &counters) && !counters)
		return refuse(reader, "at least one counter");
	if (take_number(reader, "the number of counters", &counters) < 0)
		return reader->err->code;
	for (; function->count < counters; function->count++) {
		if (take_number(reader, "a count below 2^64", &count) < 0)
			return reader->err->code;
		/* Merging adds the flags of several runs up. */
		vec_push(&profile->counts, profile->byte_coverage ? count != 0 : count);
	}
	return skip_bitmap(reader) < 0 ? reader->err->code : read_values(reader, function);
}

int llvm_text_read(struct llvm_profile *profile, struct lines *lines, struct error *err)
{
	struct reader reader = { profile, lines, .err = err };

	if (advance(&reader) < 0 || read_flags(&reader) < 0)
		return err->code;
	while (reader.line)
		if (read_function(&reader) < 0)
			return err->code;
	return 0;
}
