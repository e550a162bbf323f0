/* The directories in which a deploy to a path takes place, or is prepared. It reads them, so it may block. */
#pragma once

#include "common/base/vec.h"

struct route {
	struct strings ancestors; /* a rename of one of these changes where the path leads */
	struct strings changing;  /* and so may a change of their entries */
	struct strings starting;  /* the program is started from one of these, now or after the next deploy */
	struct strings names;	  /* its file's names there */
	struct strings releases;  /* its paths in the directories beside the current one */
	char *directory;	  /* in which its file is now, or NULL if there is none */
};

/* Follows symbolic links. A directory beside a link's target counts if it has the file or is newer than `since_ns`. */
struct route route_find(const char *path, int64_t since_ns);
void route_clear(struct route *route);
