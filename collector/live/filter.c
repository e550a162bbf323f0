#include "collector/live/filter.h"

#include <fnmatch.h>

#include "common/base/text/text.h"

static int check_rules(const struct filter_rules *rules, const char *side, struct error *err)
{
	vec_each(glob, &rules->units)
		if (strchr(*glob, '/'))
			return error_set(err, -EUSAGE, "'%s' in [filter] %s_units is a path; put it in %s_cgroups",
					 *glob, side, side);
	vec_each(glob, &rules->cgroups)
		if (!strchr("/*", **glob) || starts_with(*glob, "/sys/fs/cgroup"))
			return error_set(err, -EUSAGE,
					 "'%s' in [filter] %s_cgroups must be a path as /proc/PID/cgroup shows it, "
					 "such as /system.slice",
					 *glob, side);
	vec_each(glob, &rules->binaries)
		if (strchr(*glob, '/') && (!strchr("/*", **glob) || !*text_basename(*glob)))
			return error_set(err, -EUSAGE,
					 "'%s' in [filter] %s_binaries must be a file's name or whole path, "
					 "such as redis-server or /opt/*",
					 *glob, side);
	return 0;
}

int filter_check(const struct filter *filter, struct error *err)
{
	return check_rules(&filter->include, "include", err) ?: check_rules(&filter->exclude, "exclude", err);
}

/* A backslash is itself, because systemd has them in unit names. So are the brackets of [kernel]. */
static bool matches(const char *glob, const char *text)
{
	return streq(glob, text) || fnmatch(glob, text, FNM_NOESCAPE) == 0;
}

static bool matches_unit(const char *glob, const char *name)
{
	const char *suffix = strrchr(name, '.');

	if (!suffix || !(streq(suffix, ".service") || streq(suffix, ".scope") || streq(suffix, ".slice") ||
			 streq(suffix, ".socket") || streq(suffix, ".mount") || streq(suffix, ".swap")))
		return false;

	CLEANUP(freep) char *service = xasprintf("%s.service", glob);
	return matches(glob, name) || matches(service, name);
}

/* The cgroup itself, or one above it. */
static bool matches_cgroup(const struct filter_rules *rules, const char *cgroup)
{
	CLEANUP(freep) char *path = xstrdup(cgroup);

	for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
		vec_each(glob, &rules->units)
			if (matches_unit(*glob, slash + 1))
				return true;
		vec_each(glob, &rules->cgroups) {
			size_t length = strlen(*glob);
			CLEANUP(freep) char *bare = xstrndup(*glob, length - ((*glob)[length - 1] == '/'));

			if (!*bare || matches(bare, path))
				return true;
		}
	}
	return false;
}

static bool matches_binary(const struct filter_rules *rules, const char *path)
{
	vec_each(glob, &rules->binaries)
		if (path && matches(*glob, strchr(*glob, '/') ? path : text_basename(path)))
			return true;
	return false;
}

static bool needs_cgroup(const struct filter_rules *rules)
{
	return rules->units.count || rules->cgroups.count;
}

static bool has_rules(const struct filter_rules *rules)
{
	return needs_cgroup(rules) || rules->binaries.count;
}

static bool matches_any(const struct filter_rules *rules, const struct filter_subject *subject)
{
	return matches_binary(rules, subject->file) || matches_binary(rules, subject->executable) ||
	       (subject->cgroup && matches_cgroup(rules, subject->cgroup));
}

bool filter_keeps(const struct filter *filter, const struct filter_subject *subject)
{
	/* A process that cannot be placed may be one that must not be stored. */
	if (!subject->cgroup && needs_cgroup(&filter->exclude))
		return false;
	return !matches_any(&filter->exclude, subject) &&
	       (!has_rules(&filter->include) || matches_any(&filter->include, subject));
}

static bool keeps_image(const struct filter *filter, struct process *process, const struct image *executable,
			const struct image *image)
{
	CLEANUP(process_facts_clear) struct process_facts facts = process_get_facts(process);
	struct filter_subject subject = {
		.cgroup = process->pid == 0 ? "/" : facts.cgroup,
		.executable = executable ? executable->path : NULL,
		.file = image->path,
	};

	return filter_keeps(filter, &subject);
}

static bool keeps_series(const void *filter, const struct series *series)
{
	return keeps_image(filter, series->process, series->executable, series->image);
}

/* The filter with the targets of its links. It owns only its lists of binaries. */
static struct filter followed_new(const struct filter *filter, const struct filter_links *links)
{
	struct filter followed = *filter;

	followed.include.binaries = filter_links_expand(links, &filter->include.binaries);
	followed.exclude.binaries = filter_links_expand(links, &filter->exclude.binaries);
	return followed;
}

static void followed_clear(struct filter *followed)
{
	strings_clear(&followed->include.binaries);
	strings_clear(&followed->exclude.binaries);
}

bool filter_keeps_image(const struct filter *filter, const struct filter_links *links, struct process *process,
			const struct image *executable, const struct image *image)
{
	CLEANUP(followed_clear) struct filter followed = followed_new(filter, links);

	return keeps_image(&followed, process, executable, image);
}

uint64_t filter_window(const struct filter *filter, const struct filter_links *links, struct window *window)
{
	if (!has_rules(&filter->include) && !has_rules(&filter->exclude))
		return 0;

	CLEANUP(followed_clear) struct filter followed = followed_new(filter, links);
	return window_filter(window, keeps_series, &followed);
}
