#include "collector/import/perf_script/line.h"

#include <ctype.h>

/* Enough for every field before the symbol. */
#define MAX_WORDS 48
/* perf right-aligns these. That settles what the digits alone leave open. */
#define COMM_WIDTH 16
#define IP_WIDTH 17
#define PERIOD_WIDTH 10
/* Short names such as "add" and "f1" read as hex. */
#define HEX_NAME_MAX 6

#define BRANCH_MISPREDICTED 1
#define BRANCH_WRONG_PATH (UINT64_C(1) << 24)

/* With the file field, each end is followed by "(FILE)". Newer perf versions put a space before it. */
static bool scan_branch_end(const char **at, uint64_t *ret)
{
	if (!scan_hex(at, ret))
		return false;
	if (**at == '(' || starts_with(*at, " (")) {
		const char *end = strstr(*at, ")/");

		if (!end)
			return false;
		*at = end + 1;
	}
	return *(*at)++ == '/';
}

static bool scan_branch(const char **at, struct script_branch *ret)
{
	if (!scan_branch_end(at, &ret->from) || !scan_branch_end(at, &ret->to) || !**at || !strchr("MmPp-", **at))
		return false;

	struct word flags = word_next(at);
	const char *slash = memrchr(flags.text, '/', flags.length);

	ret->flags = (*flags.text | 0x20) == 'm' ? BRANCH_MISPREDICTED : 0;
	if (slash && scan_text(&slash, "/SPEC_WRONG_PATH"))
		ret->flags |= BRANCH_WRONG_PATH;
	/* Two entries that have run together would hide one. */
	return !memmem(flags.text, flags.length, "0x", 2);
}

/* A damaged entry counts too, so that it is refused and not taken for a symbol. */
static bool begins_branches(struct word word)
{
	const char *at = word.text;

	if (!memchr(word.text, '/', word.length) && !memchr(word.text, '(', word.length))
		return starts_with(at, "0x") && scan_branch(&at, &(struct script_branch){ 0 });
	return scan_text(&at, "0x") || scan_branch(&at, &(struct script_branch){ 0 });
}

int script_parse_branches(const char *text, struct script_branches *out, struct error *err)
{
	while (*(text += strspn(text, BLANKS))) {
		const char *start = text;
		struct script_branch branch;

		if (scan_branch(&text, &branch)) {
			vec_push(out, branch);
			continue;
		}

		struct word word = word_next(&start);
		if (word.text[word.length - 1] == ':') /* a later field, such as "insn:" */
			break;
		return error_set(err, -EBADMSG, "'%.*s' is not a branch; expected FROM/TO/FLAGS, as -F brstack prints",
				 WORD_SHOWN(word));
	}
	return 0;
}

/* SECONDS.FRACTION: */
static bool word_time(struct word word, uint64_t *ret_ns)
{
	const char *at = word.text;
	uint64_t seconds, fraction;

	if (!scan_decimal(&at, &seconds) || *at++ != '.')
		return false;

	const char *point = at;
	if (!scan_decimal(&at, &fraction) || *at != ':' || at + 1 != word.text + word.length || at - point > 9)
		return false;
	for (ptrdiff_t digits = at - point; digits < 9; digits++)
		fraction *= 10;
	*ret_ns = count_add(count_multiply(seconds, NS_PER_SECOND), fraction);
	/* perf prints all ones for an event that has no times. */
	if (*ret_ns == COUNT_MAX)
		*ret_ns = 0;
	return true;
}

static bool word_is_cpu(struct word word)
{
	return word.length > 2 && word.text[0] == '[' && strspn(word.text + 1, "-0123456789") == word.length - 2 &&
	       word.text[word.length - 1] == ']';
}

static bool scan_id(const char **at, int32_t *ret)
{
	uint64_t id = UINT64_MAX;

	if (!scan_text(at, "-1") && (!scan_decimal(at, &id) || id > INT32_MAX))
		return false;
	*ret = id == UINT64_MAX ? -1 : (int32_t)id;
	return true;
}

/* TID or PID/TID */
static bool word_ids(struct word word, struct script_line *line)
{
	const char *at = word.text;
	int32_t pid = NO_ID, tid;

	if (!scan_id(&at, &tid))
		return false;
	if (scan_text(&at, "/")) {
		pid = tid;
		if (!scan_id(&at, &tid))
			return false;
	}
	if (at != word.text + word.length)
		return false;
	line->pid = pid;
	line->tid = tid;
	return true;
}

/* The parentheses that end the text before `end`, if they stand apart from the symbol, whose name may have some. */
static struct word find_file(const char *text, const char *end)
{
	size_t depth = 0;

	while (end > text && isblank((unsigned char)end[-1]))
		end--;
	if (end == text || end[-1] != ')')
		return (struct word){ 0 };
	for (const char *at = end - 1; at > text; at--) {
		depth += (size_t)(*at == ')') - (size_t)(*at == '(');
		if (*at == '(' && isblank((unsigned char)at[-1]) && (!depth || at[1] == '/'))
			return (struct word){ at + 1, (size_t)(end - at - 2) };
	}
	return (struct word){ 0 };
}

/* The index of the last word in a padded name of a thread, or 0. */
static size_t find_comm_end(const struct word *words, size_t count)
{
	for (size_t i = 0, column = 0; i < count && column < COMM_WIDTH; i++) {
		column += words[i].width;
		if (column == COMM_WIDTH)
			return i;
	}
	return 0;
}

/* The index of the word after the time and the event, or 0 if there is neither. */
static size_t find_labels(const struct word *words, size_t count)
{
	uint64_t number;
	size_t after = 0;

	for (size_t i = 0; i < count; i++) {
		if (words[i].text[words[i].length - 1] != ':')
			continue;
		if (word_time(words[i], &number)) {
			size_t event = i + 1 + (i + 1 < count && word_decimal(words[i + 1], &number));

			return event < count && words[event].text[words[event].length - 1] == ':' ? event + 1 : i + 1;
		}
		/* A process may be called "tmux: server", and fields such as "insn:" follow the address. */
		if ((i + 1 == count || word_hex(words[i + 1], &number)) && !after && i >= find_comm_end(words, count) &&
		    !(i && words[i - 1].width >= IP_WIDTH && word_hex(words[i - 1], &number)))
			after = i + 1;
	}
	return after;
}

/* The index of the address among the words from `first` on, or `count`. */
static size_t find_ip(const struct word *words, size_t first, size_t count)
{
	size_t padded = count, plain = count;
	uint64_t number;

	for (size_t i = first; i < count; i++) {
		const struct word *word = &words[i];
		bool like_name = plain != count && word->length <= HEX_NAME_MAX && isalpha((unsigned char)*word->text);

		if (!word_hex(*word, &number))
			continue;
		if (word->width >= IP_WIDTH &&
		    (padded == count || word->length < word->width - 1 || word->length >= 16))
			padded = i;
		if (!like_name)
			plain = i;
	}
	if (padded != count)
		return padded;
	/* After the labels comes an address, or else a tracepoint's text. */
	return first && first < count && !word_hex(words[first], &number) ? count : plain;
}

/* Takes the fields off from the right. What is left is the name of the thread, which may look like any of them. */
static void parse_heading(const struct word *words, size_t count, struct script_line *line)
{
	uint64_t number;

	if (count && line->labelled && words[count - 1].text[words[count - 1].length - 1] == ':' &&
	    !word_time(words[count - 1], &number)) {
		line->event = words[--count];
		line->event.length--;
	}
	if (count && word_decimal(words[count - 1], &number) &&
	    (words[count - 1].width >= PERIOD_WIDTH ||
	     (count > 1 && (word_time(words[count - 2], &line->time_ns) || word_is_cpu(words[count - 2]))))) {
		line->period = MIN(number, COUNT_MAX);
		count--;
	}
	if (count && word_time(words[count - 1], &line->time_ns))
		count--;
	/* The misc field: a letter or two for the mode. */
	if (count > 1 && words[count - 1].length <= 2 &&
	    strspn(words[count - 1].text, "KUHGgMESp") == words[count - 1].length &&
	    (word_is_cpu(words[count - 2]) || word_ids(words[count - 2], line)))
		count--;
	if (count && word_is_cpu(words[count - 1]))
		count--;
	if (count && word_ids(words[count - 1], line))
		count--;
	if (count)
		line->comm = (struct word){ words[0].text,
					    (size_t)(words[count - 1].text - words[0].text) + words[count - 1].length };
}

void script_parse_line(const char *text, bool expect_ip, struct script_line *ret)
{
	struct word words[MAX_WORDS], word;
	const char *at = text;
	size_t count = 0;

	*ret = (struct script_line){ .pid = NO_ID, .tid = NO_ID };
	while ((word = word_next(&at)).length && !begins_branches(word))
		if (count < MAX_WORDS)
			words[count++] = word;
	ret->branches = word.length ? word.text : NULL;

	size_t labels = find_labels(words, count), ip = count;
	ret->labelled = labels > 0;
	if (expect_ip) {
		ret->file = find_file(labels ? words[labels - 1].text : text, word.text);
		while (ret->file.text && count > labels && words[count - 1].text >= ret->file.text - 1)
			count--;
		ip = find_ip(words, labels, count);
	}
	if (ip < count) {
		ret->has_ip = word_hex(words[ip], &ret->ip);
		ret->ip_padded = words[ip].width >= IP_WIDTH;
		ret->ip_whole = ret->ip_padded || ret->file.length || ret->branches;
		ret->ip_ends_line = !words[ip].text[words[ip].length];
		for (size_t i = labels; i < ip; i++)
			ret->ip_follows_addr |= words[i].width >= IP_WIDTH - 1 && word_hex(words[i], &(uint64_t){ 0 });
	}
	/* Without an event, the period follows the time. */
	if (labels && labels < ip && word_time(words[labels - 1], &ret->time_ns) && words[labels].width < IP_WIDTH &&
	    word_decimal(words[labels], &ret->period))
		labels++;
	parse_heading(words, labels ? labels : ip, ret);
}

char *script_find_record(char *text)
{
	for (char *at = text; (at = strchr(at, '_')); at++)
		if (at - text >= 4 && strncasecmp(at - 4, "PERF_RECORD_", 12) == 0 &&
		    (at - text == 4 || isblank((unsigned char)at[-5])))
			return at - 4;
	return NULL;
}

static bool scan_build_id(const char **at, struct script_record *ret)
{
	struct mmap_record *mmap = &ret->record.mmap;

	for (mmap->build_id = ret->build_id; **at != '>'; *at += 2) {
		uint64_t byte;

		if (mmap->build_id_size == sizeof(ret->build_id) || !**at ||
		    !word_hex((struct word){ (char[]){ (*at)[0], (*at)[1], 0 }, 2 }, &byte))
			return false;
		ret->build_id[mmap->build_id_size++] = (uint8_t)byte;
	}
	return true;
}

/* PID/TID: [START(SIZE) @ OFFSET DEVICE INODE GENERATION]: PROTECTION PATH, or with <BUILD-ID> after the offset. */
static bool parse_mmap(const char *at, struct script_record *ret)
{
	struct perf_record *record = &ret->record;
	struct mmap_record *mmap = &record->mmap;
	uint64_t device;

	if (!scan_id(&at, &record->pid) || !scan_text(&at, "/") || !scan_id(&at, &record->tid) ||
	    !scan_text(&at, ": [") || !scan_hex(&at, &mmap->start) || !scan_text(&at, "(") ||
	    !scan_hex(&at, &mmap->size) || !scan_text(&at, ") @ ") || !scan_hex(&at, &mmap->file_offset))
		return false;
	if (scan_text(&at, " <") && !scan_build_id(&at, ret))
		return false;
	if (scan_text(&at, " ") && scan_hex(&at, &device) && scan_text(&at, ":") && scan_hex(&at, &device) &&
	    scan_text(&at, " "))
		scan_decimal(&at, &mmap->file.inode);
	at = strchrnul(at, ']');
	if (!scan_text(&at, "]:"))
		return false;

	struct word protection = word_next(&at);
	bool executable =
		memchr(protection.text, 'x', protection.length) || memchr(protection.text, 'X', protection.length);

	mmap->path = at + strspn(at, BLANKS);
	mmap->size = MIN(mmap->size, UINT64_MAX - mmap->start);
	/* The kernel's own mappings have no protection. */
	record->type = (executable && mmap->size) || record->pid == -1 ? RECORD_MMAP : RECORD_IGNORED;
	return protection.length;
}

/* NAME:PID/TID */
static bool parse_comm(char *text, struct perf_record *record)
{
	char *colon = strrchr(text, ':');

	if (!colon)
		return false;
	*colon = '\0';
	record->type = RECORD_COMM;
	record->comm = text;

	const char *at = colon + 1;
	return scan_id(&at, &record->pid) && scan_text(&at, "/") && scan_id(&at, &record->tid) && !*at;
}

/* (PID:TID):(PARENT:THREAD) */
static bool parse_task(const char *at, enum record_type type, struct perf_record *record)
{
	record->type = type;
	return scan_text(&at, "(") && scan_id(&at, &record->pid) && scan_text(&at, ":") && scan_id(&at, &record->tid) &&
	       scan_text(&at, "):(") && scan_id(&at, &record->parent_pid) && scan_text(&at, ":");
}

int script_parse_record(char *text, struct script_record *ret, struct error *err)
{
	struct perf_record *record = &ret->record;
	const char *at = text + strlen("PERF_RECORD_");

	memset(ret, 0, sizeof(*ret));
	for (char *end = text + strlen(text); isblank((unsigned char)end[-1]);)
		*--end = '\0';
	if (scan_text(&at, "MMAP2 ") || scan_text(&at, "MMAP ")) {
		if (!parse_mmap(at, ret))
			return error_set(
				err, -EBADMSG,
				"a damaged mapping; expected `PID/TID: [START(SIZE) @ OFFSET ...]: r-xp PATH`");
	} else if (scan_text(&at, "COMM ")) {
		record->misc = scan_text(&at, "exec") ? PERF_RECORD_MISC_COMM_EXEC : 0;
		if (!scan_text(&at, ": ") || !parse_comm(text + (at - text), record))
			return error_set(err, -EBADMSG, "a damaged COMM record; expected `NAME:PID/TID`");
	} else if (scan_text(&at, "FORK") || scan_text(&at, "EXIT")) {
		if (!parse_task(at, (at[-1] | 0x20) == 'k' ? RECORD_FORK : RECORD_EXIT, record))
			return error_set(err, -EBADMSG,
					 "a damaged FORK or EXIT record; expected `(PID:TID):(PID:TID)`");
	} else if (scan_text(&at, "LOST lost ") && scan_decimal(&at, &record->lost)) {
		record->type = RECORD_LOST;
	}
	return 0;
}
