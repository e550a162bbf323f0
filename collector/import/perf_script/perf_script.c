/* Puts the lines together into samples. A line is held back until the next shows whether a call chain follows it. */
#include "collector/import/formats.h"

#include <inttypes.h>

#include "collector/import/perf_data/events.h"
#include "collector/import/perf_script/place.h"
#include "collector/import/perf_script/stacks.h"
#include "common/base/text/quantity.h"

/* A line of a call chain is a tab and an address padded to 16 digits. */
#define FRAME_WIDTH 24
#define GOOD_COMMAND "`perf script -G --show-mmap-events --show-task-events`"

struct reader {
	struct recording *recording;
	struct lines lines;
	struct script_places places;
	struct script_stacks stacks;
	struct script_line previous; /* the last line with an address, but for its words */
	bool after_blank, warned_of_symbols;
	bool bare_addresses; /* a line with an address first was a whole sample, so no such line is a frame */
	uint64_t addressless;
	unsigned event; /* of the last sample */
	char *event_text;

	/* The sample being put together. */
	uint64_t line_number; /* 0 if there is none */
	struct bytes heading_text;
	struct bytes frame_texts; /* the lines of its call chain, each with its NUL */
	size_t frame_count, last_frame_at;
	uint64_t last_frame_ip;
	bool last_was_inlined;
	VEC(uint64_t) chain;
	struct script_line heading;
	struct script_branches branches;
	bool in_chain;
	bool may_be_cut; /* its address counts as whole only if it lies in a mapping */
};

static void reader_clear(struct reader *reader)
{
	free(reader->event_text);
	lines_clear(&reader->lines);
	script_places_clear(&reader->places);
	bytes_clear(&reader->heading_text);
	bytes_clear(&reader->frame_texts);
	vec_clear(&reader->chain);
	script_branches_clear(&reader->branches);
}

bool perf_script_recognises(const uint8_t *head, size_t size)
{
	CLEANUP(freep) char *text = lines_head(head, size);
	char *rest = text, *first = lines_head_next(&rest);

	for (char *next = first; next; next = lines_head_next(&rest)) {
		struct script_line line;

		script_parse_line(next, true, &line);
		if (script_find_record(next) || line.time_ns || line.branches ||
		    (line.has_ip && (line.ip_whole || (line.ip > 0xfff && (line.labelled || !line.comm.length)))))
			return true;
	}
	/* The comments of --header can be longer than what we are shown. */
	return text && !first;
}

/* Parses a copy, as the line's own bytes are gone when the next is read. */
static void keep_line(struct bytes *copy, const char *text, struct script_line *ret)
{
	copy->count = 0;
	bytes_append(copy, text, strlen(text) + 1);
	script_parse_line((const char *)copy->items, true, ret);
}

static int select_event(struct reader *reader, struct word name, struct error *err)
{
	const char *last = reader->event_text ? reader->event_text : "";

	if (!name.length)
		name = (struct word){ "unknown", strlen("unknown") };
	if (strlen(last) == name.length && memcmp(last, name.text, name.length) == 0)
		return 0;

	free(reader->event_text);
	reader->event_text = xstrndup(name.text, name.length);

	CLEANUP(freep) char *text = event_name_from_text(reader->event_text);
	int event = recording_event(reader->recording, text, err);

	reader->event = (unsigned)MAX(event, 0);
	return MIN(event, 0);
}

static int drop_cut_line(struct reader *reader)
{
	recording_warn_of_cut_line(reader->recording, reader->lines.number);
	return 0;
}

static struct script_line frame_at(const struct reader *reader, size_t at)
{
	struct script_line frame;

	script_parse_line((const char *)reader->frame_texts.items + at, true, &frame);
	return frame;
}

/* Gives a placed sample its call chain as the kernel would, up to the first frame that has no place. */
static void place_chain(struct reader *reader, struct perf_record *record)
{
	bool in_kernel = record->misc == PERF_RECORD_MISC_KERNEL;
	const char *texts = (const char *)reader->frame_texts.items;

	reader->chain.count = 0;
	vec_push(&reader->chain, (uint64_t)(in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER));
	vec_push(&reader->chain, record->sample.ip);
	for (size_t at = 0; (at += strlen(texts + at) + 1) < reader->frame_texts.count;) {
		const struct script_line frame = frame_at(reader, at);
		const uint64_t address = script_places_find_frame(&reader->places, &frame, record->pid);

		if (!address)
			break;
		if (in_kernel && address < (reader->places.kernel_start ?: KERNEL_SPACE) && address < KERNEL_SPACE) {
			in_kernel = false;
			vec_push(&reader->chain, (uint64_t)PERF_CONTEXT_USER);
		}
		vec_push(&reader->chain, address);
	}
	record->sample.stack =
		(struct sample_stack){ reader->chain.items, .chain_count = (uint16_t)reader->chain.count };
}

static int finish_sample(struct reader *reader, struct error *err)
{
	struct script_line *line = &reader->heading;

	if (!reader->line_number)
		return 0;
	if (reader->in_chain) {
		const struct script_line leaf = frame_at(reader, 0);

		script_parse_line((const char *)reader->heading_text.items, false, line);
		line->has_ip = true;
		line->ip = leaf.ip;
		line->file = leaf.file;
	}
	if (!line->has_ip && !line->labelled && line->tid == NO_ID && !reader->branches.count)
		return error_set(err, -EBADMSG,
				 "line %" PRIu64 ": '%.60s' is no sample or record; make the text with " GOOD_COMMAND,
				 reader->line_number, (const char *)reader->heading_text.items);
	if (select_event(reader, line->event, err) < 0)
		return err->code;

	struct perf_record record = {
		.type = RECORD_SAMPLE,
		.event = reader->event,
		.time_ns = line->time_ns,
		.sample = { 0, line->period, reader->branches.items, reader->branches.count },
	};

	const bool placed = script_places_find(&reader->places, line, reader->in_chain, &record);
	const enum shown_address how = reader->in_chain ? SHOWN_LEAF : line->has_ip ? SHOWN_ADDRESS : SHOWN_NONE;

	if (reader->in_chain)
		place_chain(reader, &record);
	reader->line_number = 0;
	reader->branches.count = 0;
	reader->in_chain = false;
	if (reader->may_be_cut && !placed)
		return drop_cut_line(reader);
	reader->addressless += !line->has_ip;
	trait_sums_add_sample(&reader->recording->traits, &record, how, line->ip);
	script_stacks_add(&reader->stacks, &record.sample, line->ip);
	if (record.sample.branch_count && reader->stacks.said_partial) {
		reader->recording->left_out_stacks = true;
		record.sample.branch_count = 0;
	}
	return recording_apply(reader->recording, &record, err);
}

static int at_line(const struct reader *reader, struct error *err)
{
	return error_prefix(err, "line %" PRIu64, reader->lines.number);
}

static int read_record(struct reader *reader, char *text, char *start, struct error *err)
{
	struct script_record parsed;
	struct script_line heading;

	if (finish_sample(reader, err) < 0)
		return err->code;
	if (script_parse_record(start, &parsed, err) < 0)
		return reader->lines.cut ? drop_cut_line(reader) : at_line(reader, err);
	*start = '\0';
	script_parse_line(text, false, &heading);
	parsed.record.time_ns = heading.time_ns;
	parsed.record.event = reader->event;
	/* What perf makes up for the processes that ran before it has no time. */
	if (parsed.record.type == RECORD_FORK && heading.labelled && !heading.event.length && !heading.time_ns)
		parsed.record.misc |= PERF_RECORD_MISC_FORK_EXEC;
	if (parsed.record.type == RECORD_LOST && !reader->recording->machine.window->events.count &&
	    select_event(reader, heading.event, err) < 0)
		return err->code;
	return script_places_apply(&reader->places, &parsed.record, err);
}

static int read_branches(struct reader *reader, const char *text, struct error *err)
{
	if (!text || script_parse_branches(text, &reader->branches, err) == 0)
		return 0;
	if (!reader->lines.cut)
		return at_line(reader, err);
	reader->line_number = 0;
	return drop_cut_line(reader);
}

static int begin_sample(struct reader *reader, const char *text, struct error *err)
{
	if (finish_sample(reader, err) < 0)
		return err->code;
	keep_line(&reader->heading_text, text, &reader->heading);
	reader->line_number = reader->lines.number;
	return read_branches(reader, reader->heading.branches, err);
}

/* A function that is inlined in a frame comes first, and the file's name follows with the same address. */
static int read_frame(struct reader *reader, const char *text, const struct script_line *frame, struct error *err)
{
	bool headed = reader->line_number && reader->heading_text.count > 1;

	/* Where samples have no heading, a blank line is all that parts them. */
	if ((!reader->line_number || reader->branches.count || (reader->after_blank && !headed)) &&
	    begin_sample(reader, "", err) < 0)
		return err->code;
	if (!reader->in_chain) {
		reader->frame_texts.count = reader->frame_count = 0;
	} else if (reader->last_was_inlined && frame->ip == reader->last_frame_ip) {
		reader->frame_texts.count = reader->last_frame_at;
		reader->frame_count--;
	}
	reader->last_was_inlined = false;
	if (reader->frame_count <= MAX_STACK_DEPTH) {
		reader->frame_count++;
		reader->last_frame_at = reader->frame_texts.count;
		reader->last_frame_ip = frame->ip;
		reader->last_was_inlined = frame->file.length && starts_with(frame->file.text, "inlined");
		bytes_append(&reader->frame_texts, text, strlen(text) + 1);
	}
	reader->in_chain = true;
	return read_branches(reader, frame->branches, err);
}

static bool is_frame(const struct reader *reader, struct word first, const struct script_line *line)
{
	uint64_t address;

	if (line->labelled || !word_hex(first, &address) || address != line->ip)
		return false;
	if (reader->line_number && reader->heading.labelled && (reader->in_chain || !reader->heading.has_ip))
		return true;
	return first.width == FRAME_WIDTH && !reader->bare_addresses &&
	       (reader->line_number || reader->after_blank || first.length < 16);
}

/* llvm-profgen's own text puts a number on the line before a sample. Read as an address, it would go unnoticed. */
static bool follows_repeat_count(const struct reader *reader, const struct script_line *line)
{
	const char *at = (const char *)reader->heading_text.items;
	uint64_t count;

	return line->branches && line->has_ip && reader->line_number && !reader->in_chain &&
	       scan_decimal(&at, &count) && !*at;
}

/* Whether a last line that has no line end is cut short. The line before shows what a whole one looks like. */
static bool is_cut(const struct reader *reader, const char *text, struct word first, const struct script_line *line)
{
	const struct script_line *previous = &reader->previous;

	if (line->branches)
		return false;
	if (!line->has_ip || (previous->ip_follows_addr && !line->ip_follows_addr) ||
	    (previous->ip_padded && !line->ip_padded && !line->file.length))
		return true;
	/* A frame has a wider column than a sample's address. */
	return starts_with(text, "\t ") && line->ip_ends_line && !first.text[first.length] && first.width < FRAME_WIDTH;
}

static int read_unended(struct reader *reader, const char *text, struct word first, const struct script_line *line,
			struct error *err)
{
	const bool awaits_leaf = reader->line_number && !reader->in_chain && !reader->heading.has_ip;

	if (is_cut(reader, text, first, line)) {
		if (awaits_leaf && !reader->branches.count)
			reader->line_number = 0;
		return drop_cut_line(reader);
	}
	if (is_frame(reader, first, line))
		return read_frame(reader, text, line, err);
	if (begin_sample(reader, text, err) < 0)
		return err->code;
	reader->may_be_cut = true;
	return 0;
}

static int read_line(struct reader *reader, char *text, struct word first, struct error *err)
{
	char *record = script_find_record(text);
	struct script_line line;
	uint64_t address;

	if (record)
		return read_record(reader, text, record, err);
	script_parse_line(text, true, &line);
	if (reader->lines.cut && (is_cut(reader, text, first, &line) || (!line.branches && !line.ip_whole)))
		return read_unended(reader, text, first, &line, err);
	if (line.has_ip)
		reader->previous = line;
	if (is_frame(reader, first, &line))
		return read_frame(reader, text, &line, err);
	if (line.branches == first.text && reader->line_number && !reader->branches.count)
		return read_branches(reader, line.branches, err);
	if (follows_repeat_count(reader, &line))
		return error_set(err, -EBADMSG,
				 "line %" PRIu64
				 " is a repeat count, which perf does not write; import perf's own text",
				 reader->line_number);
	if (!line.branches && !reader->warned_of_symbols && strstr(text, "/-/-/")) {
		reader->warned_of_symbols = true;
		recording_warn(reader->recording, "its branches have no addresses and were left out; use -F +brstack");
	}
	if (!line.labelled && word_hex(first, &address) && address == line.ip && first.length > 7)
		reader->bare_addresses = true;
	return begin_sample(reader, text, err);
}

/* Reads the header, and returns 1 if there are mappings or 0. Samples can come before the first. */
static int read_ahead(struct reader *reader, struct error *err)
{
	CLEANUP(lines_clear) struct lines lines = { reader->lines.fd, .keeps_comments = true };
	char *text;
	int r;

	while ((r = lines_next(&lines, &text, err)) > 0) {
		const char *record = script_find_record(text);

		if (*text == '#')
			script_stacks_read_comment(&reader->stacks, text);
		else if (record && scan_text(&record, "PERF_RECORD_MMAP"))
			return 1;
	}
	return r;
}

/* Counts that nearly all lack a place would be of no use, and an import cannot be taken back. */
static int check_places(struct reader *reader, struct error *err)
{
	const struct script_places *places = &reader->places;
	struct recording *recording = reader->recording;

	if (reader->addressless && reader->addressless == recording->machine.samples)
		return error_set(err, -EBADMSG,
				 "its samples have no addresses; add ip to the fields of `perf script -F`");
	if (places->doubtful > places->placed)
		return error_set(err, -EBADMSG,
				 "most of its addresses fit more than one file; make it with " GOOD_COMMAND
				 ", with pid among any -F fields");
	if (places->user_samples && !places->placed && recording->link_addresses)
		return error_set(err, -EMEDIUMTYPE,
				 "none of its samples is in %s, which is another program or was loaded at another "
				 "address; make the text with " GOOD_COMMAND,
				 recording->source.binary->path);
	if (places->doubtful)
		recording_warn(recording, "%s samples fit more than one file and count as unmapped; use " GOOD_COMMAND,
			       format_count(places->doubtful).text);
	if (reader->addressless)
		recording_warn(recording, "%s samples have no address and count as unmapped",
			       format_count(reader->addressless).text);
	return 0;
}

int perf_script_read(struct recording *recording, struct error *err)
{
	CLEANUP(reader_clear) struct reader reader = { recording, { recording->source.fd }, { recording } };
	int r = read_ahead(&reader, err);
	char *text;

	recording->format = "perf script";
	if (r < 0)
		return r;
	if (!r && recording->source.binary)
		recording_map_named_binary(recording, 0);

	bool unplaceable = !r && !recording->source.binary;
	while ((r = lines_next(&reader.lines, &text, err)) > 0) {
		struct word first = word_next(&(const char *){ text });

		if (first.length && unplaceable)
			return error_set(err, -EINVAL,
					 "this `perf script` text has no mmap lines; make it with " GOOD_COMMAND
					 ", or give --binary PATH");
		if (first.length && read_line(&reader, text, first, err) < 0)
			return err->code;
		reader.after_blank = !first.length;
	}
	if (r < 0 || finish_sample(&reader, err) < 0)
		return err->code;
	if (script_stacks_like_offsets(&reader.stacks))
		return error_set(err, -EBADMSG,
				 "its branches are offsets in files, as -F brstackoff prints them; use -F +brstack");
	recording->unlabelled_stacks = reader.stacks.seen && !reader.stacks.said_whole && !reader.stacks.said_partial;
	recording->stacks_like_calls = script_stacks_like_calls(&reader.stacks);
	return check_places(&reader, err);
}
