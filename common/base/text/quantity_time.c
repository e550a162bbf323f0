/* Moments in time, as people write them for journalctl, date(1) or a dashboard. */
#include "common/base/text/quantity.h"

#include <ctype.h>
#include <time.h>

#include "common/base/text/text.h"

#define EPOCH_DIGITS 10
#define MAX_EPOCH_SECONDS UINT64_C(7258118400) /* the year 2200 */

/* Reads "9:30", "09:30:15.25" or "9:30 pm". NULL if that is not there. */
static const char *take_clock(const char *text, struct tm *fields, int64_t *ns)
{
	const char *at = strptime(text, "%H:%M", fields);

	if (at && *at == ':')
		at = strptime(at + 1, "%S", fields);
	else if (at && (*at == '.' || *at == ','))
		return NULL;
	if (at && (*at == '.' || *at == ','))
		for (int64_t scale = NS_PER_SECOND / 10; isdigit((uint8_t) * ++at); scale /= 10)
			*ns += (*at - '0') * scale;
	if (!at)
		return NULL;

	const char *half = at + strspn(at, " ");
	if (!starts_with(half, "am") && !starts_with(half, "pm"))
		return at;
	if (fields->tm_hour < 1 || fields->tm_hour > 12)
		return NULL;
	fields->tm_hour = fields->tm_hour % 12 + (*half == 'p' ? 12 : 0);
	return half + 2;
}

/* Reads a date that starts with its year, "today" or "yesterday". Before a time of day, nothing means today. */
static const char *take_day(const char *text, int64_t now_ns, struct tm *fields)
{
	const char *at = strptime(text, "%Y-%m-%d", fields) ?: strptime(text, "%Y/%m/%d", fields);
	time_t now = now_ns / NS_PER_SECOND;
	struct tm day;

	if (at) {
		/* timegm() rolls 30 February into March. */
		day = (struct tm){ .tm_year = fields->tm_year, .tm_mon = fields->tm_mon, .tm_mday = fields->tm_mday };
		timegm(&day);
		return day.tm_mday == fields->tm_mday && day.tm_year >= 70 && day.tm_year <= 300 ? at : NULL;
	}
	localtime_r(&now, &day);
	*fields = (struct tm){ .tm_year = day.tm_year, .tm_mon = day.tm_mon, .tm_mday = day.tm_mday, .tm_isdst = -1 };
	if (starts_with(text, "yesterday")) {
		fields->tm_mday--;
		return text + strlen("yesterday");
	}
	if (starts_with(text, "today"))
		return text + strlen("today");
	return strchr(text, ':') ? text : NULL;
}

static bool parse_calendar(const char *text, int64_t now_ns, int64_t *ret_ns)
{
	struct tm fields = { .tm_isdst = -1 }, zone = { 0 };
	const char *at = take_day(text, now_ns, &fields);
	int64_t ns = 0;

	if (at == text)
		at = take_clock(at, &fields, &ns);
	else if (at && *at && strchr("t _", *at) && isdigit((uint8_t)at[1 + strspn(at + 1, " ")]))
		at = take_clock(at + 1, &fields, &ns);
	else if (at && *at == '-')
		return false; /* 2026-12-01-09 is no zone */
	if (!at)
		return false;
	at += strspn(at, " ");

	bool utc = streq(at, "z") || streq(at, "utc") || streq(at, "gmt");
	const char *end = *at && !utc ? strptime(at, "%z", &zone) : "";
	if (!end || *end)
		return false;
	*ret_ns = (*at ? timegm(&fields) - zone.tm_gmtoff : mktime(&fields)) * NS_PER_SECOND + ns;
	return true;
}

/* "@1796083200", or the ten digits alone that `date +%s` prints. */
static bool parse_epoch(const char *text, int64_t *ret_ns)
{
	uint64_t seconds;

	if ((*text != '@' && strlen(text) != EPOCH_DIGITS) ||
	    parse_number(text + (*text == '@'), 0, MAX_EPOCH_SECONDS, &seconds, NULL) < 0)
		return false;
	*ret_ns = (int64_t)seconds * NS_PER_SECOND;
	return true;
}

/* The duration in "2h", "-2h", "now-2h" or "2h ago", in its own letter case. `lower` is `text` in lower case. */
static char *duration_in(const char *text, const char *lower)
{
	if (ends_with(lower, " ago"))
		return xstrndup(text, strlen(text) - strlen(" ago"));
	return xstrdup(text + (starts_with(lower, "now-") ? strlen("now-") : *text == '-'));
}

/* As in 01/12/2026 or 1.12.26. */
static bool has_year_last(const char *text)
{
	int length = 0;

	return sscanf(text, "%*2[0-9]%*1[-/.]%*2[0-9]%*1[-/.]%*1[0-9]%n", &length) == 0 && length;
}

int parse_time(const char *text, int64_t now_ns, int64_t *ret_ns, struct error *err)
{
	CLEANUP(freep) char *bare = text_trimmed(text), *lower = xstrdup(bare);
	struct error cause;
	int64_t ago_ns = 0;

	for (char *at = lower; *at; at++)
		*at = (char)tolower((uint8_t)*at);

	CLEANUP(freep) char *duration = duration_in(bare, lower);
	if (streq(lower, "now") || parse_duration(duration, &ago_ns, &cause) == 0) {
		*ret_ns = now_ns - ago_ns;
		return 0;
	}
	if (parse_calendar(lower, now_ns, ret_ns) || parse_epoch(lower, ret_ns))
		return 0;
	if (has_year_last(lower))
		return error_set(err, -EUSAGE,
				 "'%s' does not tell the day from the month; write the year first, like 2026-12-01",
				 text);
	if (isdigit((uint8_t)*duration) && !strpbrk(duration, "-/:"))
		return error_set(err, -EUSAGE, "%s; a time may also be like 2026-12-01 or 2026-12-01T09:30:00Z",
				 cause.message);
	return error_set(err, -EUSAGE, "'%s' is not a time; write it like 10m, 2d, 2026-12-01 or 2026-12-01T09:30:00Z",
			 text);
}
