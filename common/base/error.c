#include "common/base/error.h"

#include "common/base/text/text.h"

void error_format(struct error *err, int code, const char *format, ...)
{
	va_list arguments;

	if (!err)
		return;
	err->code = code;
	errno = -code;
	va_start(arguments, format);
	vsnprintf(err->message, sizeof(err->message), format, arguments);
	va_end(arguments);
}

int error_prefix(struct error *err, const char *format, ...)
{
	const struct error cause = *err;
	char context[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(context, sizeof(context), format, arguments);
	va_end(arguments);
	return error_set(err, cause.code, "%s: %s", context, cause.message);
}

void log_line(const char *format, ...)
{
	char line[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);

	CLEANUP(freep) char *inert = text_inert(line);
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, inert);
}
