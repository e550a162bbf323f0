#include "common/base/wire/json.h"

#include <math.h>

#include "common/base/text/quantity.h"
#include "common/base/text/text.h"

static void *allocate(size_t size)
{
	return xreallocarray(NULL, size, 1);
}

void json_setup(void)
{
	json_set_alloc_funcs(allocate, free);
}

json_t *json_text(const char *raw)
{
	if (!raw)
		return json_null();

	CLEANUP(freep) char *inert = text_inert(raw);
	return json_string_nocheck(inert);
}

json_t *json_textf(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	CLEANUP(freep) char *text = xvasprintf(format, arguments);
	va_end(arguments);
	return json_text(text);
}

json_t *json_count(uint64_t count)
{
	return json_integer((json_int_t)MIN(count, COUNT_MAX));
}

json_t *json_address(uint64_t address)
{
	return json_string_nocheck(format_address(address).text);
}

json_t *json_time(int64_t wall_ns)
{
	return json_string_nocheck(format_time(wall_ns).text);
}

json_t *json_exact_time(int64_t wall_ns)
{
	wall_ns = MAX(wall_ns, 0);
	return json_textf("%.19s.%09dZ", format_time(wall_ns).text, (int)(wall_ns % NS_PER_SECOND));
}

json_t *json_percent(double part, double whole)
{
	return json_real(whole > 0 ? round(part / whole * 1e6) / 1e4 : 0);
}

const char *json_get_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

uint64_t json_get_count(const json_t *object, const char *key)
{
	json_int_t value = json_integer_value(json_object_get(object, key));

	return value > 0 ? (uint64_t)value : 0;
}

double json_get_real(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

uint64_t json_get_address(const json_t *object, const char *key)
{
	return json_address_value(json_object_get(object, key));
}

uint64_t json_address_value(const json_t *value)
{
	return json_is_string(value) ? strtoull(json_string_value(value), NULL, 16) : 0;
}
