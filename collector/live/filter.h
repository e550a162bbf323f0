/*
 * Which samples are kept, by unit, cgroup and binary; profd.conf(5) has the rules. It works on a closed window, since
 * only then has the inspector read each process's cgroup, and so costs the collector thread nothing.
 */
#pragma once

#include "collector/live/filter_links.h"
#include "common/base/error.h"
#include "common/model/window/window.h"

struct filter_subject {
	const char *cgroup;	/* NULL if it could not be read */
	const char *executable; /* the process's main program, or NULL */
	const char *file;	/* the one that the sample is in */
};

/* Refuses a glob that could never match. */
int filter_check(const struct filter *filter, struct error *err);
bool filter_keeps(const struct filter *filter, const struct filter_subject *subject);
/* Whether a sample of that process in `image` would be kept. `executable` may be NULL. */
bool filter_keeps_image(const struct filter *filter, const struct filter_links *links, struct process *process,
			const struct image *executable, const struct image *image);
/* Takes the unwanted series out of the window, and tallies their samples as filtered. Returns that number. */
uint64_t filter_window(const struct filter *filter, const struct filter_links *links, struct window *window);
