#include "common/base/text/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <time.h>

/* Reads digits at *text and moves past them. False if there are none or they overflow. */
static bool take_digits(const char **text, unsigned base, uint64_t *ret)
{
	const char *at = *text;
	uint64_t value = 0;

	for (; base == 16 ? isxdigit((uint8_t)*at) : isdigit((uint8_t)*at); at++) {
		unsigned digit = (unsigned)(isdigit((uint8_t)*at) ? *at - '0' : tolower((uint8_t)*at) - 'a' + 10);

		if (__builtin_mul_overflow(value, base, &value) || __builtin_add_overflow(value, digit, &value))
			return false;
	}
	if (at == *text)
		return false;
	*text = at;
	*ret = value;
	return true;
}

int parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *ret, struct error *err)
{
	const char *at = text;
	uint64_t value;

	if (!take_digits(&at, 10, &value) || *at || value < min || value > max)
		return error_set(err, -EUSAGE, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text, min,
				 max);
	*ret = value;
	return 0;
}

int parse_address(const char *text, uint64_t *ret, struct error *err)
{
	bool hex = strncasecmp(text, "0x", 2) == 0;
	const char *at = hex ? text + 2 : text;
	uint64_t value;

	/* nm and objdump print hex without 0x. Anything as short as 1e3 is more likely a mistake. */
	hex |= strlen(text) >= 4 && (*text == '0' || strpbrk(text, "abcdefABCDEF"));
	if (!take_digits(&at, hex ? 16 : 10, &value) || *at)
		return error_set(err, -EUSAGE, "'%s' is not an address; write it like 0x401000", text);
	*ret = value;
	return 0;
}

#define BLANKS " \t"
#define DIGITS "0123456789"
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (3600 * NS_PER_SECOND)

struct unit {
	const char *spellings; /* each followed by a space */
	uint64_t scale;
};

static const struct unit count_units[] = { { " hz ", 1 }, { "k khz ", 1000 }, { NULL, 0 } };
static const struct unit percent_units[] = { { "% percent ", 10000 }, { NULL, 0 } };

static const struct unit size_units[] = {
	{ " b byte bytes ", 1 },
	{ "k kb ki kib kbyte kbytes kilobyte kilobytes kibibyte kibibytes ", KIB },
	{ "m mb mi mib mbyte mbytes megabyte megabytes mebibyte mebibytes ", MIB },
	{ "g gb gi gib gbyte gbytes gigabyte gigabytes gibibyte gibibytes ", GIB },
	{ "t tb ti tib tbyte tbytes terabyte terabytes tebibyte tebibytes ", 1024 * GIB },
	{ NULL, 0 },
};

static const struct unit time_units[] = {
	{ "ms msec msecs millisecond milliseconds ", NS_PER_MS },
	{ "s sec secs second seconds ", NS_PER_SECOND },
	{ "m min mins minute minutes ", NS_PER_MINUTE },
	{ "h hr hrs hour hours ", NS_PER_HOUR },
	{ "d day days ", NS_PER_DAY },
	{ "w wk wks week weeks ", 7 * NS_PER_DAY },
	{ "mo mon mos month months ", 30 * NS_PER_DAY },
	{ "y yr yrs year years ", 365 * NS_PER_DAY },
	{ NULL, 0 },
};

struct quantity {
	uint64_t value;	    /* in the smallest unit, rounded */
	uint64_t scale;	    /* of its unit */
	bool exact;	    /* nothing was rounded */
	bool has_fraction;  /* digits follow a decimal point or comma */
	bool unclear_comma; /* as in 1,500, which is 1.5 to half of the world */
	bool capital_m;
};

static bool is_group_of_three(const char *text, char mark)
{
	return *text == mark && strspn(text + 1, DIGITS) == 3;
}

/* Reads "1234", "1,234", "1_234" or "1 234". Returns the number of marks, or -1. */
static int take_grouped_digits(const char **text, uint64_t *ret)
{
	const char *start = *text;
	int marks = 0;

	if (!take_digits(text, 10, ret))
		return -1;
	if (*text - start > 3 || *start == '0' || !**text || !strchr(",_' ", **text))
		return 0;
	for (char mark = **text; is_group_of_three(*text, mark); marks++) {
		uint64_t group = 0;

		++*text;
		take_digits(text, 10, &group);
		if (__builtin_mul_overflow(*ret, 1000, ret) || __builtin_add_overflow(*ret, group, ret))
			return -1;
	}
	return marks;
}

static const struct unit *find_unit(const struct unit *units, const char *name, size_t length)
{
	for (; units->spellings; units++)
		for (const char *word = units->spellings; *word; word += strcspn(word, " ") + 1)
			if (strcspn(word, " ") == length && strncasecmp(word, name, length) == 0)
				return units;
	return NULL;
}

/* Reads "1.5 K" at *text, with the blanks around it. */
static bool take_quantity(const char **text, const struct unit *units, struct quantity *ret)
{
	const char *at = *text + strspn(*text, BLANKS);
	uint64_t whole = 0, fraction = 0, divisor = 1;
	int marks = *at == '.' && isdigit((uint8_t)at[1]) ? 0 : take_grouped_digits(&at, &whole);

	if (marks < 0)
		return false;

	bool one_comma = marks == 1 && at[-4] == ',';
	if ((*at == '.' || (*at == ',' && !marks)) && isdigit((uint8_t)at[1])) {
		for (at++; isdigit((uint8_t)*at); at++) {
			if (divisor <= UINT64_MAX / 100) {
				fraction = fraction * 10 + (uint64_t)(*at - '0');
				divisor *= 10;
			}
		}
	}
	at += strspn(at, BLANKS);

	size_t length = 0;
	while (isalpha((uint8_t)at[length]) || at[length] == '%')
		length++;

	const struct unit *unit = find_unit(units, at, length);
	if (!unit)
		return false;

	unsigned __int128 part = (unsigned __int128)fraction * unit->scale;
	unsigned __int128 value = (unsigned __int128)whole * unit->scale + (part + divisor / 2) / divisor;

	/* Some of a thing never becomes none of it, since 0 often turns a setting off. */
	*ret = (struct quantity){ .value = MAX((uint64_t)value, (uint64_t)(fraction > 0)),
				  .scale = unit->scale,
				  .exact = part % divisor == 0,
				  .has_fraction = divisor > 1,
				  .unclear_comma = one_comma && divisor == 1 && unit->scale > 1,
				  .capital_m = length == 1 && *at == 'M' };
	*text = at + length + strspn(at + length, BLANKS);
	return value <= COUNT_MAX;
}

/* All of the text. A fraction of the smallest unit is refused, since 4.096 is 4096 to half of the world. */
static bool read_quantity(const char *text, const struct unit *units, struct quantity *ret)
{
	return take_quantity(&text, units, ret) && !*text && !(ret->has_fraction && ret->scale == 1);
}

static int refuse_comma(const char *text, struct error *err)
{
	return error_set(err, -EUSAGE,
			 "the comma in '%s' could mark thousands or a fraction; leave it out, or use a point", text);
}

/* "2e4" or "2^56". */
static bool read_power(const char *text, uint64_t *ret)
{
	uint64_t first, exponent;

	if (!take_digits(&text, 10, &first) || !*text || !strchr("^eE", *text) ||
	    parse_number(text + 1, 0, 64, &exponent, NULL) < 0)
		return false;
	for (*ret = *text == '^' ? 1 : first; exponent; exponent--)
		if (__builtin_mul_overflow(*ret, *text == '^' ? first : 10, ret))
			return false;
	return true;
}

int parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *ret, struct error *err)
{
	struct quantity count = { .exact = true };
	bool valid = read_power(text, &count.value) || (read_quantity(text, count_units, &count) && count.exact);

	if (valid && count.unclear_comma)
		return refuse_comma(text, err);
	if (!valid || count.value < min || count.value > max)
		return parse_number(text, min, max, ret, err);
	*ret = count.value;
	return 0;
}

int parse_size(const char *text, uint64_t *ret, struct error *err)
{
	struct quantity size = { 0 };
	bool valid = strncasecmp(text, "0x", 2) == 0
			     ? parse_address(text, &size.value, NULL) == 0 && size.value <= COUNT_MAX
			     : read_quantity(text, size_units, &size);

	if (!valid)
		return error_set(err, -EUSAGE, "'%s' is not a size; write it in whole bytes, or like 4K or 1.5GiB",
				 text);
	if (size.unclear_comma)
		return refuse_comma(text, err);
	*ret = size.value;
	return 0;
}

int parse_percent(const char *text, uint64_t *ret_ppm, struct error *err)
{
	struct quantity share;

	if (!read_quantity(text, percent_units, &share))
		return error_set(err, -EUSAGE, "'%s' is not a percentage; write it with its sign, like 1%% or 0.5%%",
				 text);
	if (share.unclear_comma)
		return refuse_comma(text, err);
	*ret_ppm = share.value;
	return 0;
}

/* Passes what joins the parts of "1 hour, 5 minutes and 3 seconds". */
static const char *skip_conjunction(const char *text)
{
	return text + (starts_with(text, ", ") ? strlen(", ") : starts_with(text, "and ") ? strlen("and ") : 0);
}

int parse_duration(const char *text, int64_t *ret_ns, struct error *err)
{
	const char *at = streq(text, "0") ? "0s" : text;
	struct quantity part = { 0 };
	uint64_t total = 0;

	do {
		bool follows_hours = part.scale == NS_PER_HOUR;

		at = part.scale ? skip_conjunction(at) : at;
		if (!take_quantity(&at, time_units, &part))
			return error_set(err, -EUSAGE, "'%s' is not a duration; give it a unit, like 10s, 5m, 2h or 7d",
					 text);
		if (part.unclear_comma)
			return refuse_comma(text, err);
		if (part.capital_m && !follows_hours)
			return error_set(err, -EUSAGE, "the M in '%s' could be minutes or months; write m or mo", text);
		total = count_add(total, part.value);
	} while (*at);
	if (total > 36500 * (uint64_t)NS_PER_DAY)
		return error_set(err, -EUSAGE, "'%s' is longer than the limit of 100 years", text);
	*ret_ns = (int64_t)total;
	return 0;
}

struct label format_count(uint64_t count)
{
	struct label label;
	char digits[24], *out = label.text;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	*out = '\0';
	return label;
}

struct label format_size(uint64_t bytes)
{
	static const char *const names[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	unsigned step = bytes ? (unsigned)(63 - __builtin_clzll(bytes)) / 10 : 0;
	uint64_t scale = UINT64_C(1) << (10 * step);
	struct label label;

	snprintf(label.text, sizeof(label.text), "%.*f %s", bytes % scale != 0, (double)bytes / (double)scale,
		 names[step]);
	return label;
}

struct label format_duration(int64_t ns)
{
	static const struct {
		int64_t seconds;
		char name;
	} steps[] = { { 86400, 'd' }, { 3600, 'h' }, { 60, 'm' }, { 1, 's' } };
	int64_t seconds = ns / NS_PER_SECOND;
	struct label label;

	for (size_t i = 0; i + 1 < ARRAY_SIZE(steps); i++) {
		int rest = (int)(seconds % steps[i].seconds / steps[i + 1].seconds);

		if (seconds < steps[i].seconds)
			continue;

		int length = sprintf(label.text, "%d%c", (int)(seconds / steps[i].seconds), steps[i].name);
		if (rest)
			sprintf(label.text + length, " %d%c", rest, steps[i + 1].name);
		return label;
	}
	if (ns > 0 && !seconds)
		snprintf(label.text, sizeof(label.text), "%dms", (int)(ns / NS_PER_MS));
	else
		snprintf(label.text, sizeof(label.text), "%.*fs", ns % NS_PER_SECOND != 0, (double)ns / 1e9);
	return label;
}

struct label format_time(int64_t wall_ns)
{
	time_t seconds = wall_ns / NS_PER_SECOND;
	struct label label;
	struct tm fields;

	strftime(label.text, sizeof(label.text), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &fields));
	return label;
}

struct label format_address(uint64_t addr)
{
	struct label label;

	snprintf(label.text, sizeof(label.text), "0x%" PRIx64, addr);
	return label;
}
