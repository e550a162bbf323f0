/*
 * Where the links in a filter's globs lead, and have led. The kernel names a file by a link's target, and people name
 * the link. A deploy moves it while the previous release still runs, so earlier targets count too. One thread only.
 */
#pragma once

#include "collector/live/filter_rules.h"
#include "common/base/error.h"

struct filter_link {
	char *typed, *target; /* globs */
};

/* All zeros is empty. */
struct filter_links {
	VEC(struct filter_link) known; /* the most recent target comes last */
	bool unsaved;
};

void filter_links_clear(struct filter_links *links);
/* Adds the present targets, and forgets those of globs that the filter no longer has. */
void filter_links_follow(struct filter_links *links, const struct filter *filter);
/* Copies of the typed globs and of all their targets. */
struct strings filter_links_expand(const struct filter_links *links, const struct strings *typed);

/* An absent file holds none. */
int filter_links_load(struct filter_links *links, const char *path, struct error *err);
/* Writes only after a change, and removes the file if there is nothing to keep. */
int filter_links_save(struct filter_links *links, const char *path, struct error *err);
