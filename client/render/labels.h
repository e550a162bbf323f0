/* Numbers and fields of a result as people read them. */
#pragma once

#include "common/base/text/quantity.h"
#include "common/base/wire/json.h"

static inline struct label count_label(const json_t *object, const char *key)
{
	return format_count(json_get_count(object, key));
}

static inline struct label size_label(const json_t *object, const char *key)
{
	return format_size(json_get_count(object, key));
}

/* The field holds nanoseconds. */
static inline struct label duration_label(const json_t *object, const char *key)
{
	return format_duration((int64_t)json_get_count(object, key));
}
