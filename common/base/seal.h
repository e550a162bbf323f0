/*
 * A snapshot is an SQLite file followed by a seal: a mark and a checksum of all before it. SQLite reads no further than
 * its last page, and has no checksums of its own. The seal shows damage; it does not show who made the file.
 * The first write makes a snapshot an ordinary database, with a write-ahead log and no seal.
 */
#pragma once

#include "common/base/base.h"

#define APPLICATION_ID 0x70726664 /* "prfd" */

enum seal_state {
	SEAL_FOREIGN, /* no database of profd's */
	SEAL_NONE,    /* an ordinary one */
	SEAL_PRESENT,
	SEAL_CUT_SHORT,
	SEAL_BROKEN,
};

/* Returns 0 or -errno. */
int seal_append(int fd);
/* Reads only the two ends of the file. */
enum seal_state seal_look(int fd);
/* The same, but a seal must match the whole file. */
enum seal_state seal_verify(int fd);
