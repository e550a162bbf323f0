#include "client/watching.h"

char *watching_path(const char *typed)
{
	CLEANUP(freep) char *directory = *typed == '/' ? NULL : get_current_dir_name();
	char *path = xasprintf("%s/%s", directory ?: "", typed), *end = path;

	/* ".." stays: after a symbolic link it does not undo the name before it. */
	for (const char *next = path; *next; next++) {
		if (*next == '/' && next[1] == '.' && next[2] == '/')
			next++;
		else if (*next != '/' || next[1] != '/')
			*end++ = *next;
	}
	*end = 0;
	return path;
}

static void put_flags(const struct options *flags, json_t *params)
{
	for (const char *const *flag = (const char *const[]){ "rearm", "resume", "unprotected", NULL }; *flag; flag++)
		if (options_get(flags, *flag))
			json_put(params, *flag, json_true());
	if (options_get(flags, "dry-run"))
		json_put(params, "dry_run", json_true());
	if (options_get(flags, "lines") || options_get(flags, "no-lines"))
		json_put(params, "lines", json_boolean(options_get(flags, "lines")));
}

int watching_start_target(struct session *session, const char *name, const struct options *flags, json_t **ret,
			  struct error *err)
{
	json_auto_t *params = json_pack("{so}", "target", json_text(name));

	put_flags(flags, params);
	return session_call_with_file(session, "watch", params, -1, ret, err);
}

int watching_start(struct session *session, const char *path, const struct options *flags, json_t **ret,
		   struct error *err)
{
	CLEANUP(freep) char *absolute = watching_path(path);
	json_auto_t *params = json_pack("{so}", "path", json_text(absolute));
	CLEANUP(closep) int fd = open_regular(path);

	if (fd < 0)
		return error_set(err, fd, "cannot watch %s: %m; name a program or a shared library by its path", path);
	put_flags(flags, params);
	return session_call_with_file(session, "watch", params, fd, ret, err);
}
