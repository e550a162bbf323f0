#include "daemon/server/request_fields.h"

#include "common/base/text/text.h"

static int refuse_name(const char *name, const struct request_field *fields, const char *owner, struct error *err)
{
	CLEANUP(freep) char *names = NULL;

	for (; fields->name; fields++)
		text_append(&names, " %s", fields->name);
	return error_set(err, -EUSAGE, "%s has no parameter '%s'; it takes:%s", owner, name, names ?: " none");
}

int request_fields_check(const json_t *object, const struct request_field *fields, const char *owner, struct error *err)
{
	static const char *const kinds[] = {
		[JSON_OBJECT] = "an object",	   [JSON_ARRAY] = "a list",	  [JSON_STRING] = "a string",
		[JSON_INTEGER] = "a whole number", [JSON_TRUE] = "true or false",
	};
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)object, name, value) {
		const struct request_field *field = fields;

		while (field->name && !streq(field->name, name))
			field++;
		if (!field->name)
			return refuse_name(name, fields, owner, err);
		if ((json_is_boolean(value) ? JSON_TRUE : json_typeof(value)) != field->type)
			return error_set(err, -EUSAGE, "\"%s\" must be %s", name, kinds[field->type]);
	}
	return 0;
}
