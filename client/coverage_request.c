#include "client/coverage_request.h"

#include "common/base/text/quantity.h"
#include "common/base/text/user_file.h"

int deadcode_put_options(const struct invocation *invocation, json_t *params, struct fd_list *texts, struct error *err)
{
	const char *min_watched = options_get(&invocation->options, "min-watched");
	int64_t ns;

	if (min_watched && parse_duration(min_watched, &ns, err) < 0)
		return error_prefix(err, "--min-watched");
	if (min_watched)
		json_put(params, "min_watched", json_text(min_watched));
	vec_each(option, &invocation->options.given) {
		if (!streq(option->name, "ignore"))
			continue;
		vec_push(texts, user_file_open(option->value, MAX_IGNORE_FILE_BYTES, err));
		if (*vec_last(texts) < 0)
			return error_prefix(err, "--ignore");
		json_put_another(params, "ignore", json_text(option->value));
	}
	return 0;
}

int report_copy(int fd, FILE *out, struct error *err)
{
	char piece[64 * KIB];
	ssize_t size;

	for (off_t at = 0; (size = pread(fd, piece, sizeof(piece), at)) > 0; at += size)
		fwrite(piece, 1, (size_t)size, out);
	return size < 0 ? error_set(err, -errno, "cannot take over the report: %m") : 0;
}
