/*
 * The text that `clang -fprofile-sample-use` takes: NAME:TOTAL:HEAD, then indented body lines and inlined call sites.
 * As in LLVM, a function or a line that comes again is added to the first. They are told apart by a 64-bit hash.
 */
#include <ctype.h>
#include <inttypes.h>

#include "collector/import/llvm/formats.h"

#define MAX_LINE_OFFSET 0xffff
#define VTABLES "vtables "

struct body_line {
	size_t function;
	uint64_t count;
};

struct reader {
	struct llvm_profile *profile;
	struct map functions, places; /* hash to 1 + the index in the profile's functions, and in `body` */
	VEC(struct body_line) body;
	VEC(uint64_t) stack; /* hashes of the function, and of the call sites that lead to the current line */
	size_t function;
};

static void reader_clear(struct reader *reader)
{
	map_clear(&reader->functions);
	map_clear(&reader->places);
	vec_clear(&reader->body);
	vec_clear(&reader->stack);
}

static void add_saturating(uint64_t *sum, uint64_t count)
{
	if (__builtin_add_overflow(*sum, count, sum))
		*sum = UINT64_MAX;
}

bool llvm_sample_recognises(const char *first_line)
{
	size_t end = strlen(first_line);

	/* Digits of any number, so that the reader gets to explain a count that is too large. */
	for (int field = 0; field < 2; field++) {
		size_t start = end;

		while (start && isdigit((unsigned char)first_line[start - 1]))
			start--;
		if (start == end || start < 2 || first_line[start - 1] != ':')
			return false;
		end = start - 1;
	}
	return !strchr(BLANKS, first_line[0]);
}

/* These return what the line should have had, or NULL if it is sound. */
static const char *read_header(struct reader *reader, char *line)
{
	struct llvm_profile *profile = reader->profile;
	uint64_t head, total;

	if (!llvm_cut_count(line, &head) || !llvm_cut_count(line, &total) || !*line)
		return "NAME:TOTAL:HEAD, with counts below 2^64, or an indented line";

	const uint64_t key = hash_text(line);
	reader->function = llvm_index_of(&reader->functions, key, profile->functions.count);
	if (reader->function == profile->functions.count)
		vec_push(&profile->functions, { .name = xstrdup(line) });
	add_saturating(&profile->functions.items[reader->function].head, head);
	profile->functions.items[reader->function].total = MAX(profile->functions.items[reader->function].total, total);
	reader->stack.count = 0;
	vec_push(&reader->stack, key);
	return NULL;
}

/* A name that is not mangled may hold spaces and colons, so a target ends only at a word that ends in :COUNT. */
static const char *read_targets(struct llvm_function *function, char *rest)
{
	bool complete = true;

	for (char *word; (word = strsep(&rest, " "));) {
		uint64_t count = 0;

		if (!*word)
			continue;
		if (!complete && isdigit((unsigned char)*word) && !strchr(word, ':'))
			break;
		complete = llvm_cut_count(word, &count);
		if (complete)
			function->max_target = MAX(function->max_target, count);
	}
	return complete ? NULL : "call targets as NAME:COUNT, with counts below 2^64";
}

static const char *read_body(struct reader *reader, uint64_t place, char *rest)
{
	struct llvm_function *function = &reader->profile->functions.items[reader->function];
	uint64_t count;

	if (!llvm_parse_count(strsep(&rest, " "), &count))
		return "a count below 2^64";

	const size_t index = llvm_index_of(&reader->places, place, reader->body.count);
	if (index == reader->body.count) {
		vec_push(&reader->body, { reader->function, 0 });
		function->count++;
	}
	add_saturating(&reader->body.items[index].count, count);
	return read_targets(function, rest);
}

static const char *read_indented(struct reader *reader, char *line)
{
	const size_t depth = strspn(line, " ");
	const char *at = line + depth;
	uint64_t offset, discriminator = 0, total;

	if (!reader->stack.count)
		return "NAME:TOTAL:HEAD";
	if (!depth || *at == '\t')
		return "an indent of spaces, not tabs";
	if (*at == '!')
		return NULL;
	if (!scan_decimal(&at, &offset) || offset > MAX_LINE_OFFSET)
		return "a line offset from 0 to 65535";
	if (scan_text(&at, ".") && (!scan_decimal(&at, &discriminator) || discriminator > UINT32_MAX))
		return "a discriminator below 2^32 after the dot";
	if (!starts_with(at, ": "))
		return "a colon, a space and a count after the line offset";
	reader->stack.count = MIN(reader->stack.count, depth);

	struct llvm_function *function = &reader->profile->functions.items[reader->function];
	const uint64_t place = hash_word(hash_word(*vec_last(&reader->stack)) + (offset << 32 | discriminator));
	char *rest = line + (at - line) + 1 + strspn(at + 1, " ");

	/* With MD5 names, an inlined function's name is a number too. */
	if (isdigit((unsigned char)*rest) && rest[strspn(rest, "0123456789")] != ':')
		return read_body(reader, place, rest);
	if (starts_with(rest, VTABLES))
		return read_targets(function, rest + strlen(VTABLES));
	if (!llvm_cut_count(rest, &total) || !*rest)
		return "a count, or an inlined function as NAME:TOTAL, below 2^64";
	function->total = MAX(function->total, total);
	vec_push(&reader->stack, hash_word(place) + hash_text(rest));
	return NULL;
}

/* Brings each function's lines together, in the file's order. */
static void gather_counts(const struct reader *reader)
{
	struct llvm_profile *profile = reader->profile;

	vec_reserve(&profile->counts, reader->body.count);
	vec_each(function, &profile->functions) {
		function->first = profile->counts.count;
		profile->counts.count += function->count;
		function->count = 0;
	}
	vec_each(line, &reader->body) {
		struct llvm_function *function = &profile->functions.items[line->function];

		profile->counts.items[function->first + function->count++] = line->count;
	}
}

int llvm_sample_read(struct llvm_profile *profile, struct lines *lines, struct error *err)
{
	CLEANUP(reader_clear) struct reader reader = { profile };
	char *line;
	int r;

	while ((r = llvm_next_line(lines, &line, err)) > 0) {
		char shown[61];

		if (line[strspn(line, BLANKS)] == '#')
			continue;
		*stpncpy(shown, line, sizeof(shown) - 1) = '\0';

		const char *expected =
			strchr(BLANKS, line[0]) ? read_indented(&reader, line) : read_header(&reader, line);
		if (expected)
			return error_set(err, -EBADMSG, "line %" PRIu64 ": expected %s, in '%s'; %s", lines->number,
					 expected, shown,
					 lines->cut ? "was the file cut short?"
						    : "correct the line, or write the file again");
	}
	if (r == 0)
		gather_counts(&reader);
	return r;
}
