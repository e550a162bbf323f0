/* Numbers, sizes, durations and times as people write them. Parsers fail with -EUSAGE and quote the text. */
#pragma once

#include "common/base/error.h"

/* Decimal digits only. */
int parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *ret, struct error *err);
/* Hex with 0x, a leading 0 or a letter; else decimal. */
int parse_address(const char *text, uint64_t *ret, struct error *err);
/* A whole number that is an amount, not an id: also 20,000, 20_000, 20k, 2e4, 2^56 and 999Hz. */
int parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *ret, struct error *err);
/* 100, 64B, 4K, 4KB, 4KiB, 1.2 GB, 1T, 0x40: powers of 1024, any case, rounded to a byte. */
int parse_size(const char *text, uint64_t *ret, struct error *err);
/* 1%, 0.5 % or 99 percent, in millionths. There is no upper limit. */
int parse_percent(const char *text, uint64_t *ret_ppm, struct error *err);
/* 500ms, 10s, 5m, 1.5h, 7 days, 2w, 1h30m, 3mo (90 days), 1y (365 days), or 0. 3M is refused as ambiguous. */
int parse_duration(const char *text, int64_t *ret_ns, struct error *err);
/* What is dated further ahead than this comes from a wrong clock, and is not recent. */
#define CLOCK_SKEW_NS (60 * NS_PER_SECOND)

/* A duration before `now_ns`, now, today, yesterday, a date, a time of day, RFC 3339 or @SECONDS. Local by default. */
int parse_time(const char *text, int64_t now_ns, int64_t *ret_ns, struct error *err);

/* Returned by value, so that several fit into one printf: format_size(n).text */
struct label {
	char text[40];
};

struct label format_count(uint64_t count);  /* 1,234,567 */
struct label format_size(uint64_t bytes);   /* 64 B, 4 KiB, 1.5 MiB */
struct label format_duration(int64_t ns);   /* 250ms, 4.2s, 3m 20s, 2h 5m, 7d 1h */
struct label format_time(int64_t wall_ns);  /* RFC 3339 in UTC, to the second */
struct label format_address(uint64_t addr); /* 0x1a2b */
