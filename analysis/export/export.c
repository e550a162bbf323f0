#include "analysis/export/export.h"

#include <ctype.h>

#include "common/base/text/text.h"

extern const struct export_format export_format_llvm_sample, export_format_autofdo, export_format_bolt,
	export_format_symbol_order, export_format_pprof, export_format_coldcov_list;

static const struct export_format *const formats[] = {
	&export_format_llvm_sample,  &export_format_autofdo, &export_format_bolt,
	&export_format_symbol_order, &export_format_pprof,   &export_format_coldcov_list,
};

int export_format_find(const char *name, const struct export_format **ret, struct error *err)
{
	CLEANUP(freep) char *choices = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (streq(formats[i]->name, name)) {
			*ret = formats[i];
			return 0;
		}
		text_append(&choices, "%s%s", i ? ", " : "", formats[i]->name);
	}
	if (!*name)
		return error_set(err, -EUSAGE, "export needs --format, one of: %s", choices);
	return error_set(err, -EUSAGE, "there is no format '%.40s'; --format takes one of: %s", name, choices);
}

char *export_shell_path(const char *path)
{
	CLEANUP(freep) char *raw = text_unescape(path);
	size_t same = 0;

	while (raw[same] && raw[same] == path[same])
		same++;

	CLEANUP(freep) char *start = xstrndup(raw, same);
	char *word = text_shell_word(start);

	if (!raw[same])
		return word;
	text_append(&word, "\"$(printf '");
	for (const uint8_t *byte = (const uint8_t *)raw + same; *byte; byte++)
		text_append(&word, isalpha(*byte) ? "%c" : "\\%03o", *byte);
	text_append(&word, "')\"");
	return word;
}

void export_printf(struct export *export, const char *format, ...)
{
	struct bytes *data = &export->data;

	for (size_t room = 256;;) {
		va_list arguments;

		vec_reserve(data, room);
		va_start(arguments, format);

		int printed = vsnprintf((char *)data->items + data->count, room, format, arguments);
		size_t length = (size_t)MAX(printed, 0);
		va_end(arguments);
		if (length < room) {
			data->count += length;
			return;
		}
		room = length + 1;
	}
}

void export_clear(struct export *export)
{
	stacks_clear(&export->stacks);
	bytes_clear(&export->data);
	strings_clear(&export->warnings);
	strings_clear(&export->notes);
	strings_clear(&export->commands);
	vec_clear(&export->details);
}
