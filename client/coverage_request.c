#include "client/coverage_request.h"

#include <sys/stat.h>

#include "common/base/text/quantity.h"
#include "common/base/text/user_file.h"

/* Below a checkout, the worker knows only relative paths. */
static int put_scope(const struct options *given, json_t *params, struct error *err)
{
	const char *root = options_get(given, "source-root");
	struct stat status;
	CLEANUP(freep) char *top = root ? realpath(root, NULL) : NULL;

	if (root && (stat(root, &status) < 0 || !S_ISDIR(status.st_mode)))
		return error_set(err, -EUSAGE, "--source-root: %s is no directory; name the top of a checkout", root);
	if (root)
		json_put(params, "source_root", json_true());
	vec_each(option, &given->given) {
		if (!streq(option->name, "only"))
			continue;

		CLEANUP(freep) char *joined = xasprintf("%s/%s", top ?: "", option->value);
		CLEANUP(freep) char *real = top ? realpath(option->value, NULL) : NULL;
		const char *path = option->value;

		if (top && (*path == '/' || access(joined, F_OK) < 0)) {
			if (!real || !starts_with(real, top) || !strchr("/", real[strlen(top)]))
				return error_set(err, -EUSAGE,
						 "--only: %s is not in %s; name a file or directory there", path, root);
			path = real + strlen(top) + (real[strlen(top)] == '/');
		}
		json_put_another(params, "only", json_text(path));
	}
	return 0;
}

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
	return put_scope(&invocation->options, params, err);
}

int report_copy(int fd, FILE *out, struct error *err)
{
	char piece[64 * KIB];
	ssize_t size;

	for (off_t at = 0; (size = pread(fd, piece, sizeof(piece), at)) > 0; at += size)
		fwrite(piece, 1, (size_t)size, out);
	return size < 0 ? error_set(err, -errno, "cannot take over the report: %m") : 0;
}
