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

/* Cores or CPU seconds, to about three digits. "" if the field is null. */
static inline struct label cores_label(const json_t *object, const char *key)
{
	const double value = json_get_real(object, key);
	struct label label = { "" };

	if (json_is_number(json_object_get(object, key)))
		snprintf(label.text, sizeof(label.text), "%.*f", value < 1 ? 3 : value < 100 ? 2 : 0, value);
	return label;
}

/* The absolute unit that rows like this one have. Without one, the key is NULL and the title "". */
struct cpu_column {
	const char *key, *title;
};

static inline struct cpu_column cpu_column_of(const json_t *row)
{
	if (json_is_number(json_object_get(row, "cores")))
		return (struct cpu_column){ "cores", "CORES" };
	if (json_is_number(json_object_get(row, "cpu_seconds")))
		return (struct cpu_column){ "cpu_seconds", "CPU SEC" };
	return (struct cpu_column){ NULL, "" };
}
