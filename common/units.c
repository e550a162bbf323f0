#include "common/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>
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

	if (!take_digits(&at, hex ? 16 : 10, &value) || *at)
		return error_set(err, -EUSAGE, "'%s' is not an address; write it like 0x401000", text);
	*ret = value;
	return 0;
}

struct unit {
	const char *spellings; /* each followed by a space */
	uint64_t scale;
};

static const struct unit size_units[] = {
	{ " b byte bytes ", 1 }, { "k kb ki kib ", KIB },	 { "m mb mi mib ", MIB },
	{ "g gb gi gib ", GIB }, { "t tb ti tib ", 1024 * GIB }, { NULL, 0 },
};

static const struct unit time_units[] = {
	{ "ms msec ", NS_PER_MS },
	{ "s sec second seconds ", NS_PER_SECOND },
	{ "m min minute minutes ", 60 * NS_PER_SECOND },
	{ "h hr hour hours ", 3600 * NS_PER_SECOND },
	{ "d day days ", NS_PER_DAY },
	{ "w week weeks ", 7 * NS_PER_DAY },
	{ NULL, 0 },
};

/* Reads "1.5 K" at *text. False unless that is a whole number of the smallest unit. */
static bool take_quantity(const char **text, const struct unit *units, uint64_t *ret)
{
	uint64_t whole, fraction = 0, divisor = 1;
	const char *at = *text;

	if (!take_digits(&at, 10, &whole))
		return false;
	if (*at == '.') {
		const char *start = ++at;

		if (!take_digits(&at, 10, &fraction) || at - start > 6)
			return false;
		while (start++ < at)
			divisor *= 10;
	}
	at += strspn(at, " ");

	size_t length = 0;
	while (isalpha((uint8_t)at[length]))
		length++;
	for (; units->spellings; units++) {
		for (const char *word = units->spellings; *word; word += strcspn(word, " ") + 1) {
			if (strcspn(word, " ") != length || strncasecmp(word, at, length) != 0)
				continue;

			unsigned __int128 part = (unsigned __int128)fraction * units->scale;
			unsigned __int128 value = (unsigned __int128)whole * units->scale + part / divisor;

			*text = at + length + strspn(at + length, " ");
			*ret = (uint64_t)value;
			return part % divisor == 0 && value <= COUNT_MAX;
		}
	}
	return false;
}

int parse_size(const char *text, uint64_t *ret, struct error *err)
{
	const char *at = text;
	uint64_t value = 0;
	bool valid = strncasecmp(text, "0x", 2) == 0 ? parse_address(text, &value, NULL) == 0 && value <= COUNT_MAX
						     : take_quantity(&at, size_units, &value) && !*at;

	if (!valid)
		return error_set(err, -EUSAGE, "'%s' is not a size in whole bytes; write it like 64, 4K or 2MiB", text);
	*ret = value;
	return 0;
}

int parse_duration(const char *text, int64_t *ret_ns, struct error *err)
{
	const char *at = streq(text, "0") ? "0s" : text;
	uint64_t total = 0, part;

	do {
		if (!take_quantity(&at, time_units, &part))
			return error_set(err, -EUSAGE, "'%s' is not a duration; give it a unit, like 10s, 5m, 2h or 7d",
					 text);
		total = count_add(total, part);
	} while (*at);
	if (total > 36500 * (uint64_t)NS_PER_DAY)
		return error_set(err, -EUSAGE, "'%s' is longer than the limit of 100 years", text);
	*ret_ns = (int64_t)total;
	return 0;
}

static bool parse_calendar(const char *text, int64_t *ret_ns)
{
	struct tm fields = { .tm_isdst = -1 };
	const char *at = strptime(text, "%Y-%m-%d", &fields);
	int64_t ns = 0;

	if (at && *at && strchr("Tt ", *at)) {
		at = strptime(at + 1, "%H:%M", &fields);
		if (at && *at == ':')
			at = strptime(at + 1, "%S", &fields);
		if (at && *at == '.')
			for (int64_t scale = NS_PER_SECOND / 10; isdigit((uint8_t) * ++at); scale /= 10)
				ns += (*at - '0') * scale;
	}
	if (!at || fields.tm_year < 70 || fields.tm_year > 300)
		return false;

	/* timegm() rolls 30 February into March. */
	struct tm date = { .tm_year = fields.tm_year, .tm_mon = fields.tm_mon, .tm_mday = fields.tm_mday };
	timegm(&date);
	if (date.tm_mday != fields.tm_mday)
		return false;

	struct tm zone = { 0 };
	const char *end = *at && !streq(at, "z") ? strptime(at, "%z", &zone) : "";
	if (!end || *end)
		return false;
	*ret_ns = (*at ? timegm(&fields) - zone.tm_gmtoff : mktime(&fields)) * NS_PER_SECOND + ns;
	return true;
}

int parse_time(const char *text, int64_t now_ns, int64_t *ret_ns, struct error *err)
{
	int64_t ago_ns = 0;

	if (streq(text, "now") || parse_duration(text, &ago_ns, NULL) == 0) {
		*ret_ns = now_ns - ago_ns;
		return 0;
	}
	if (parse_calendar(text, ret_ns))
		return 0;
	return error_set(err, -EUSAGE, "'%s' is not a time; write it like 10m, 2d, 2026-12-01 or 2026-12-01T09:30:00Z",
			 text);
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
