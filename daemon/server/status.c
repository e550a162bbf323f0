#include "daemon/server/status.h"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/time.h>

static void describe_descriptors(json_t *daemon)
{
	CLEANUP(closedirp) DIR *folder = opendir("/proc/self/fd");
	struct rlimit limit = { 0 };
	uint64_t count = 0;

	getrlimit(RLIMIT_NOFILE, &limit);
	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	json_put(daemon, "descriptors", folder ? json_count(count) : json_null());
	json_put(daemon, "max_descriptors", json_count(limit.rlim_cur));
}

static json_t *describe_filter(const struct filter *filter)
{
	const struct {
		const char *key;
		const struct strings *globs;
	} keys[] = {
		{ "include_units", &filter->include.units },	   { "include_cgroups", &filter->include.cgroups },
		{ "include_binaries", &filter->include.binaries }, { "exclude_units", &filter->exclude.units },
		{ "exclude_cgroups", &filter->exclude.cgroups },   { "exclude_binaries", &filter->exclude.binaries },
	};
	json_t *rules = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		vec_each(glob, keys[i].globs)
			json_array_append_new(rules, json_textf("%s = %s", keys[i].key, *glob));
	return rules;
}

json_t *status_describe(const struct service *service)
{
	CLEANUP(freep) char *pages = read_text("/proc/self/statm");
	const char *resident = pages ? strchr(pages, ' ') : NULL;
	json_t *daemon = json_object();
	struct rusage own, workers;

	getrusage(RUSAGE_SELF, &own);
	getrusage(RUSAGE_CHILDREN, &workers);
	timeradd(&own.ru_utime, &own.ru_stime, &own.ru_utime);
	timeradd(&workers.ru_utime, &workers.ru_stime, &workers.ru_utime);
	timeradd(&own.ru_utime, &workers.ru_utime, &own.ru_utime);

	json_put(daemon, "pid", json_integer(getpid()));
	json_put(daemon, "release", json_string(PROFD_VERSION));
	json_put(daemon, "started", json_time(service->started_ns));
	json_put(daemon, "cpu_seconds", json_real((double)own.ru_utime.tv_sec + (double)own.ru_utime.tv_usec / 1e6));
	json_put(daemon, "resident_bytes",
		 json_count(resident ? strtoull(resident, NULL, 10) * (size_t)getpagesize() : 0));
	describe_descriptors(daemon);
	collector_describe(service->collector, daemon);
	writer_describe(service->writer, daemon);
	upkeep_describe(&service->upkeep, daemon);
	json_put(daemon, "filters", describe_filter(&service->config->now->filter));
	json_put(daemon, "reload_error", json_text(service->config->reload_error));
	return daemon;
}
