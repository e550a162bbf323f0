/*
 * Our conventions on top of jansson: every string is inert, counts saturate, addresses are "0x…" and times RFC 3339.
 * The getters take NULL or a value of the wrong type and give the empty value, so a renderer needs no checks.
 */
#pragma once

#include <jansson.h>

#include "common/base/error.h"
#include "common/base/vec.h"

/* Makes jansson treat a failed allocation as the rest of the program does. Call it first in main(). */
void json_setup(void);

/* Any bytes, made inert. NULL gives null. */
json_t *json_text(const char *raw);
PRINTF(1, 2) json_t *json_textf(const char *format, ...);
json_t *json_count(uint64_t count);
json_t *json_address(uint64_t address);
json_t *json_time(int64_t wall_ns);
/* To the nanosecond, for the ends of a selected period. Times before 1970 become its start. */
json_t *json_exact_time(int64_t wall_ns);
/* 100 * part / whole to four decimals, or 0 if whole is 0. */
json_t *json_percent(double part, double whole);

/* Takes `value` over. */
static inline void json_put(json_t *object, const char *key, json_t *value)
{
	json_object_set_new_nocheck(object, key, value);
}

static inline json_t *json_texts(const struct strings *texts)
{
	json_t *list = json_array();

	vec_each(text, texts)
		json_array_append_new(list, json_text(*text));
	return list;
}

const char *json_get_text(const json_t *object, const char *key);
uint64_t json_get_count(const json_t *object, const char *key);
double json_get_real(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);
uint64_t json_get_address(const json_t *object, const char *key);
uint64_t json_address_value(const json_t *value);

/* Flags for json_dump*() wherever we write JSON. */
#define JSON_STYLE (JSON_COMPACT | JSON_REAL_PRECISION(15))
