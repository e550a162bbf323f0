/* Downloads by build-id from the servers in DEBUGINFOD_URLS. The library is loaded only here, when it is asked for. */
#pragma once

#include "common/base/error.h"

struct downloader;

/* The limits are for each file. */
int downloader_new(uint64_t max_bytes, int64_t timeout_ns, struct downloader **ret, struct error *err);
void downloader_free(struct downloader *downloader);
DEFINE_CLEANUP(struct downloader *, downloader_free)

enum download {
	DOWNLOAD_DEBUG_FILE,
	DOWNLOAD_BINARY,
};

/*
 * Gives the file's path in libdebuginfod's cache, which the caller frees. Nothing in it is checked. -ENOENT if no
 * server has it. A terminal is shown the progress under the inert `label`.
 */
int downloader_fetch(struct downloader *downloader, enum download what, const char *build_id, const char *label,
		     char **ret, struct error *err);
