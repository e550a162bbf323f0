#include "client/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <inttypes.h>

#include "common/base/text/quantity.h"

/* clang-format off */
#define FUNCTIONS(X) \
	X(begin) X(end) X(find_debuginfo) X(find_executable) X(set_progressfn) X(set_user_data) X(get_user_data)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(debuginfod_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
	FUNCTIONS(DECLARE)
} library;

struct downloader {
	debuginfod_client *client;
	uint64_t max_bytes;
	int64_t timeout_ns;

	/* Of the download under way. */
	const char *label;
	int64_t start_ns, shown_seconds;
	int broken_limit; /* -EFBIG, -ETIME or 0 */
};

static int load_library(struct error *err)
{
	void *handle = dlopen("libdebuginfod.so.1", RTLD_NOW);

	if (!handle)
		return error_set(err, -ELIBACC, "cannot load libdebuginfod (%s); install libdebuginfod1", dlerror());
#define LOAD(name)                                                                                                     \
	library.name = dlsym(handle, "debuginfod_" #name);                                                             \
	if (!library.name)                                                                                             \
		return error_set(err, -ELIBBAD, "libdebuginfod lacks debuginfod_" #name "; install a newer one");
	FUNCTIONS(LOAD)
	return 0;
}

/* The library's own limits go by what a server announces, so ours are held here. Nonzero ends the download. */
static int note_progress(debuginfod_client *client, long done, long total)
{
	struct downloader *downloader = library.get_user_data(client);
	const int64_t elapsed_ns = clock_monotonic_ns() - downloader->start_ns;

	if ((uint64_t)MAX(MAX(done, total), 0) > downloader->max_bytes)
		downloader->broken_limit = -EFBIG;
	else if (elapsed_ns > downloader->timeout_ns)
		downloader->broken_limit = -ETIME;
	if (elapsed_ns / NS_PER_SECOND > downloader->shown_seconds && isatty(STDERR_FILENO)) {
		downloader->shown_seconds = elapsed_ns / NS_PER_SECOND;
		fprintf(stderr, "\r%s: %s%s%s\033[K", downloader->label,
			total > 0 ? format_size((uint64_t)MAX(done, 0)).text : "waiting for the server",
			total > 0 ? " of " : "", total > 0 ? format_size((uint64_t)total).text : "");
	}
	return downloader->broken_limit;
}

int downloader_new(uint64_t max_bytes, int64_t timeout_ns, struct downloader **ret, struct error *err)
{
	const char *urls = getenv("DEBUGINFOD_URLS") ?: "";

	if (!urls[strspn(urls, " ")])
		return error_set(err, -EUSAGE,
				 "--debuginfod needs the servers in DEBUGINFOD_URLS; sudo passes it on with "
				 "--preserve-env=DEBUGINFOD_URLS");
	if (load_library(err) < 0)
		return err->code;

	debuginfod_client *client = library.begin();
	if (!client)
		return error_set(err, -ELIBBAD, "libdebuginfod failed to start");
	*ret = xcalloc(1, sizeof(**ret));
	**ret = (struct downloader){ client, max_bytes, timeout_ns };
	library.set_user_data(client, *ret);
	library.set_progressfn(client, note_progress);
	return 0;
}

void downloader_free(struct downloader *downloader)
{
	if (downloader)
		library.end(downloader->client);
	free(downloader);
}

int downloader_fetch(struct downloader *downloader, enum download what, const char *build_id, const char *label,
		     char **ret, struct error *err)
{
	CLEANUP(freep) char *path = NULL;

	downloader->label = label;
	downloader->start_ns = clock_monotonic_ns();
	downloader->shown_seconds = downloader->broken_limit = 0;

	const int fd = (what == DOWNLOAD_BINARY ? library.find_executable : library.find_debuginfo)(
		downloader->client, (const unsigned char *)build_id, 0, &path);
	if (downloader->shown_seconds)
		fputs("\r\033[K", stderr);
	if (fd >= 0) {
		const off_t size = lseek(fd, 0, SEEK_END);

		close(fd);
		downloader->broken_limit = (uint64_t)size > downloader->max_bytes ? -EFBIG : 0;
	}
	if (downloader->broken_limit == -EFBIG)
		return error_set(err, -EFBIG, "its file is larger than %s; raise --max-size",
				 format_size(downloader->max_bytes).text);
	if (downloader->broken_limit)
		return error_set(err, -ETIME, "the download took over %s; raise --timeout",
				 format_duration(downloader->timeout_ns).text);
	if (fd < 0)
		return error_set(err, fd, "cannot download it: %m; check DEBUGINFOD_URLS");
	*ret = TAKE(path);
	return 0;
}
