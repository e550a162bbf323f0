#include "collector/import/formats.h"

#include <ctype.h>
#include <inttypes.h>

#include "collector/import/lines.h"

#define MAX_FIELDS 4
/* BOLT's three highest addresses say that a trace has no branch, or no run. */
#define IS_PLACEHOLDER(address) ((address) >= UINT64_MAX - 2)
/* Stands for every address outside the binary. */
#define OUTSIDE (KERNEL_SPACE - 1)
#define NONE (-1)

/* Letter case tells BOLT how a run was entered, which no count of ours depends on. */
static const struct kind {
	char letter;
	size_t addresses, numbers;
	int branch_at, run_at; /* the first of the two addresses */
	const char *form;
} kinds[] = {
	{ 'S', 1, 1, NONE, NONE, "S ADDRESS COUNT" }, { 'B', 2, 2, 0, NONE, "B FROM TO COUNT MISPREDICTS" },
	{ 'F', 2, 1, NONE, 0, "F START END COUNT" },  { 'T', 3, 1, 0, 1, "T FROM TO END COUNT" },
	{ 'R', 2, 1, NONE, 0, "r START END COUNT" },  { 'R', 3, 1, 0, 1, "R FROM TO END COUNT` or `r START END COUNT" },
};

struct reader {
	struct recording *recording;
	struct perf_record record;
	bool has_event;
	size_t r_fields[2];	  /* that the last r and the last R had */
	uint64_t inside, outside; /* addresses */
	char other_id[129];	  /* the first build-id that is not the binary's */
};

bool bolt_text_recognises(const uint8_t *head, size_t size)
{
	CLEANUP(freep) char *text = lines_head(head, size);
	char *rest = text;
	const char *at = lines_head_next(&rest);

	if (!at)
		return false;

	/* `perf script` may begin with a process called R. It pads the name, or goes on with a time or an event. */
	struct word letter = word_next(&at);
	if (letter.length != 1 || letter.width == 16 || !strchr("ESBFTR", toupper((unsigned char)*letter.text)))
		return false;
	for (struct word word; (word = word_next(&at)).length;)
		if (word.text[word.length - 1] == ':' && toupper((unsigned char)*letter.text) != 'E')
			return false;
	return true;
}

static bool is_binary_id(struct reader *reader, struct word id)
{
	const char *own = reader->recording->source.binary->build_id;

	if (id.length == 1 && toupper((unsigned char)*id.text) == 'X')
		return false;
	/* perf has padded short ids and cut long ones. */
	if (strncasecmp(id.text, own, MIN(id.length, strlen(own))) == 0)
		return true;
	if (!*reader->other_id)
		snprintf(reader->other_id, sizeof(reader->other_id), "%.*s", (int)id.length, id.text);
	return false;
}

/* [BUILD-ID:]HEX */
static int read_address(struct reader *reader, struct word word, uint64_t *ret, struct error *err)
{
	const char *colon = memchr(word.text, ':', word.length);
	struct word id = { word.text, colon ? (size_t)(colon - word.text) : 0 };
	struct task *task = task_table_get(&reader->recording->machine.tasks, 0);

	if (!word_hex(colon ? (struct word){ colon + 1, word.length - id.length - 1 } : word, ret))
		return error_set(err, -EBADMSG, "'%.*s' is not a 64-bit address in hex", WORD_SHOWN(word));
	if (IS_PLACEHOLDER(*ret))
		return 0;
	if ((!colon || is_binary_id(reader, id)) && addr_space_find(&task->space, *ret)) {
		reader->inside++;
	} else {
		reader->outside++;
		*ret = OUTSIDE;
	}
	return 0;
}

static int select_event(struct reader *reader, struct word name, struct error *err)
{
	CLEANUP(freep) char *text = xstrndup(name.text, name.length);
	int event = recording_event(reader->recording, text, err);

	reader->record.event = (unsigned)event;
	reader->has_event = true;
	return MIN(event, 0);
}

static int add_pair(struct reader *reader, enum count_kind kind, const uint64_t *ends, const uint64_t *numbers,
		    struct error *err)
{
	if (IS_PLACEHOLDER(ends[0]) || IS_PLACEHOLDER(ends[1]))
		return 0;
	return recording_add_count(reader->recording, &reader->record, kind,
				   &(struct count){ ends[0], ends[1], numbers[0], numbers[1] }, err);
}

static int read_counts(struct reader *reader, const struct kind *kind, const struct word *fields, struct error *err)
{
	uint64_t addresses[MAX_FIELDS] = { 0 }, numbers[2] = { 0 };

	for (size_t i = 0; i < kind->addresses; i++)
		if (read_address(reader, *fields++, &addresses[i], err) < 0)
			return err->code;
	for (size_t i = 0; i < kind->numbers; i++, fields++)
		if (!word_decimal(*fields, &numbers[i]))
			return error_set(err, -EBADMSG, "'%.*s' is not a count: decimal digits, below 2^64",
					 WORD_SHOWN(*fields));
	if (!reader->has_event && select_event(reader, (struct word){ "unknown", strlen("unknown") }, err) < 0)
		return err->code;
	if (kind->addresses == 1)
		return recording_add_count(reader->recording, &reader->record, COUNT_IP,
					   &(struct count){ .from = addresses[0], .count = numbers[0] }, err);
	if (kind->branch_at != NONE && add_pair(reader, COUNT_BRANCH, addresses + kind->branch_at, numbers, err) < 0)
		return err->code;
	return kind->run_at == NONE ? 0 : add_pair(reader, COUNT_RANGE, addresses + kind->run_at, numbers, err);
}

/* -ENODATA, without an error, if a line that has no line end lacks fields. */
static int read_line(struct reader *reader, const char *at, bool unended, struct error *err)
{
	struct word first = word_next(&at), fields[MAX_FIELDS + 1] = { 0 };
	int letter = first.length == 1 ? toupper((unsigned char)*first.text) : 0;
	const char *form = NULL;
	size_t count = 0;

	while (count < ARRAY_SIZE(fields) && (fields[count] = word_next(&at)).length)
		count++;
	if (letter == 'R') {
		size_t *usual = &reader->r_fields[*first.text == 'R'];

		/* Without its count, an R would pass for an r. */
		if (unended && count < *usual)
			return -ENODATA;
		*usual = count;
	}
	if (letter == 'E' && count == 1)
		return select_event(reader, fields[0], err);
	if (letter == 'E')
		form = "E EVENT";
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		if (kind->letter != letter)
			continue;
		if (count == kind->addresses + kind->numbers)
			return read_counts(reader, kind, fields, err);
		if (unended && count < kind->addresses + kind->numbers)
			return -ENODATA;
		form = kind->form;
	}
	if (unended && letter == 'E' && !count)
		return -ENODATA;
	if (form)
		return error_set(err, -EBADMSG, "wrong number of fields; expected `%s`", form);
	return error_set(err, -EBADMSG, "'%.*s' is no kind of record; expected E, S, B, F, f, r, T or R",
			 WORD_SHOWN(first));
}

static int check_binary(const struct reader *reader, struct error *err)
{
	const struct named_binary *binary = reader->recording->source.binary;

	if (reader->inside || !reader->outside)
		return 0;
	if (*reader->other_id)
		return error_set(err, -EMEDIUMTYPE, "it is of build %s, but %s is build %s; name the right file",
				 reader->other_id, binary->path, binary->build_id);
	return error_set(
		err, -EMEDIUMTYPE,
		"none of its addresses is in the code of %s; name the right file, and write link-time addresses",
		binary->path);
}

int bolt_text_read(struct recording *recording, struct error *err)
{
	CLEANUP(lines_clear) struct lines lines = { recording->source.fd };
	struct reader reader = { recording,
				 { .type = RECORD_SAMPLE, .misc = PERF_RECORD_MISC_USER },
				 .r_fields = { 3, 4 } };
	char *line;
	int r;

	recording->format = "bolt";
	if (!recording->source.binary)
		return error_set(err, -EINVAL,
				 "BOLT's pre-aggregated text does not say which program it is of; give --binary PATH");
	recording_map_named_binary(recording, 0);
	while ((r = lines_next(&lines, &line, err)) > 0) {
		if (!line[strspn(line, BLANKS)])
			continue;

		const int read = read_line(&reader, line, lines.cut, err);
		if (read == -ENODATA)
			recording_warn_of_cut_line(recording, lines.number);
		else if (read < 0)
			return error_prefix(err, "line %" PRIu64, lines.number);
	}
	return r < 0 ? r : check_binary(&reader, err);
}
