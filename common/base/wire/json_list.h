/* Loops over arrays, and parameters that take one value or an array of them. */
#pragma once

#include "common/base/wire/json.h"

/* Declare `item` for each item in turn, and `at` for its position. They evaluate `array` each time, and take NULL. */
#define json_each_at(at, item, array) /* NOLINTBEGIN(bugprone-macro-parentheses) */                                    \
	for (size_t at = 0, item##_once = 1; item##_once; item##_once = 0)                                             \
		for (json_t * item; (item = json_array_get(array, at));                                                \
		     at++) /* NOLINTEND(bugprone-macro-parentheses) */
#define json_each(item, array) json_each_at(item##_at, item, array)

/* A new reference to the array of its values, which is empty if it is absent. */
static inline json_t *json_get_list(const json_t *object, const char *key)
{
	json_t *value = json_object_get(object, key);

	if (json_is_array(value))
		return json_incref(value);
	return value ? json_pack("[O]", value) : json_array();
}

/* Takes over the value. The first stays on its own, and a second makes an array of both. */
static inline void json_put_another(json_t *object, const char *key, json_t *value)
{
	json_t *list = json_object_get(object, key) ? json_get_list(object, key) : NULL;

	if (list)
		json_array_append_new(list, value);
	json_put(object, key, list ?: value);
}
