#include "daemon/upkeep/symbols.h"

#include <sys/stat.h>

#include "common/base/debug_search.h"
#include "common/base/map.h"
#include "common/base/text/text.h"
#include "daemon/file_status.h"
#include "store/merge/absorb.h"
#include "store/schema/validate.h"

/* Looking before queries takes at most one part in this many of the time. */
#define REST_FACTOR 10
#define MAX_TRIED 65536

struct symbol_finder {
	const struct upkeep *upkeep;
	const struct worker_setup *worker;
	struct writer *writer;

	pthread_mutex_t mutex; /* held while it looks, so that a query waits for the names */
	struct map tried;      /* a set of hashes of a binary's state and a file */
	int64_t rest_until_ns; /* monotonic */
};

struct symbol_finder *symbol_finder_new(const struct upkeep *upkeep, const struct worker_setup *worker,
					struct writer *writer)
{
	struct symbol_finder *finder = xcalloc(1, sizeof(*finder));

	*finder = (struct symbol_finder){ upkeep, worker, writer, PTHREAD_MUTEX_INITIALIZER };
	return finder;
}

void symbol_finder_free(struct symbol_finder *finder)
{
	if (finder)
		map_clear(&finder->tried);
	free(finder);
}

/* A file for a build that nobody has seen pushes nothing out of the cache. Without a daemon, nothing does. */
static bool keep_file(struct symbol_files *sources, const json_t *want, int fd)
{
	const struct upkeep *upkeep = sources->upkeep;
	const struct named_binary *binary = sources->binary;
	const struct cache unlimited = { upkeep->cache->directory, UINT64_MAX };
	const enum cache_part part = MIN(json_get_count(want, "part"), CACHE_PARTS - 1);
	const bool is_spare = json_get_bool(want, "spare");
	const char *name = json_get_text(want, "identity");
	struct stat status;
	struct error err;

	if (fstat(fd, &status) < 0 || (binary && binary->names.known && !streq(name, binary->identity)))
		return false;

	const uint64_t size = (uint64_t)status.st_size;
	if (is_spare && cache_size_of(upkeep->cache, name, part) < size) {
		sources->used_bytes = sources->used_bytes ?: cache_trim(&unlimited, 0);
		if (sources->used_bytes + size >
		    (upkeep->deletes ? upkeep->cache->max_bytes : upkeep->config->now->max_bytes))
			return false;
		sources->used_bytes += size;
	}
	cache_add(upkeep->deletes && !is_spare ? upkeep->cache : &unlimited, name, part, fd, &err);
	return cache_size_of(upkeep->cache, name, part) >= size;
}

/* We may read more than the binary's owner, so root's file must be one that all can read. */
static void offer_installed(const struct named_binary *binary, const struct strings *paths, struct fd_list *files)
{
	vec_each(path, paths) {
		CLEANUP(closep) int fd = files->count < WIRE_MAX_FDS ? open_elf(*path) : -1;
		struct stat status;

		if (fd >= 0 && fstat(fd, &status) == 0 &&
		    (status.st_uid == binary->owner_uid.value || (!status.st_uid && status.st_mode & S_IROTH)))
			vec_push(files, TAKE_FD(fd));
	}
}

void symbols_provide(void *context, const json_t *want, struct fd_list *files)
{
	struct symbol_files *sources = context;
	const char *kind = json_get_text(want, "want");

	if (streq(kind, "keep")) {
		if (files->count != 1 || !keep_file(sources, want, files->items[0]))
			fd_list_close(files);
	} else if (streq(kind, "cached")) {
		cache_provide((void *)sources->upkeep->cache, want, files);
	} else if (sources->binary && sources->binary->names.known) {
		CLEANUP(freep) char *path = text_unescape(sources->binary->path);
		CLEANUP(strings_clear) struct strings paths = { 0 };

		debug_search_wanted("", &sources->upkeep->config->now->debug_directories, path, want, &paths);
		offer_installed(sources->binary, streq(kind, "installed") ? sources->installed : &paths, files);
	}
}

void symbols_take_in(struct store *store, struct store *staging)
{
	store_absorb(store, staging, &(struct absorbed){ 0 });
	store_drop_reports_of(store, staging);
}

static int take_in(struct store *store, void *staging, struct error *err)
{
	store_begin(staging, STORE_READ);
	store_begin(store, STORE_WRITE);
	symbols_take_in(store, staging);
	store_end(staging, NULL);
	return store_end(store, err);
}

static int try_files(const struct symbol_finder *finder, const struct named_binary *binary,
		     const struct strings *installed, int cancel_fd, struct error *err)
{
	struct store *store = finder->upkeep->store;
	struct symbol_files sources = { finder->upkeep, binary, installed };
	CLEANUP(closep) int staged_fd = memory_file(NULL, 0);
	CLEANUP(store_freep) struct store *staging = NULL;
	json_auto_t *result = NULL, *params = json_pack("{ss}", "identity", binary->identity);
	json_auto_t *context = json_pack("{so}", "uid", json_count(geteuid()));
	const struct worker_request request = {
		.method = METHOD_ADD_SYMBOLS,
		.params = params,
		.daemon = context,
		.database = store_path(store),
		.files = &(struct fd_list){ &staged_fd, 1 },
		.cancel_fd = cancel_fd,
		.provide = symbols_provide,
		.context = &sources,
	};

	if (staged_fd < 0)
		return error_set(err, staged_fd, "cannot make room for what is read: %m");
	if (worker_ask(finder->worker, &request, &result, err) < 0 ||
	    store_open_staging(staged_fd, NULL, &staging, err) < 0)
		return err->code;
	return finder->writer ? writer_run(finder->writer, take_in, staging, err) : take_in(store, staging, err);
}

/* A file is worth another try once it has changed, or the binary has been watched or cached. */
static bool is_untried(struct symbol_finder *finder, const struct named_binary *binary, uint64_t inode, uint64_t size)
{
	if (!size)
		return false;

	const uint64_t state[] = { (uint64_t)binary->id,
				   binary->survey_owner_uid.known,
				   binary->survey_grade,
				   inode,
				   size,
				   cache_size_of(finder->upkeep->cache, binary->identity, CACHE_BINARY) };
	return !map_put(&finder->tried, hash_bytes(state, sizeof(state)), finder);
}

static bool has_news(struct symbol_finder *finder, const struct named_binary *binary, enum symbol_search search,
		     struct strings *installed)
{
	const struct cache *cache = finder->upkeep->cache;
	CLEANUP(freep) char *path = text_unescape(binary->path);
	CLEANUP(freep) char *link = xasprintf("%s.debug", text_basename(path));
	bool news = is_untried(finder, binary, 0, cache_size_of(cache, binary->identity, CACHE_DEBUG));
	struct stat status;

	news |= is_untried(finder, binary, 1, cache_size_of(cache, binary->key, CACHE_BINARY));
	news |= is_untried(finder, binary, 2, cache_size_of(cache, binary->key, CACHE_DEBUG));
	/* The blocks of a stripped file replace a survey that was made of the whole one, which is in the cache. */
	if (binary->survey_grade & SURVEY_GRADE_BLOCKS && !binary_lacks_names(binary))
		news |= is_untried(finder, binary, 3, cache_size_of(cache, binary->identity, CACHE_BINARY));
	if (search != SEARCH_KEPT && binary->names.known)
		debug_search_paths("", &finder->upkeep->config->now->debug_directories, path, binary->build_id,
				   search == SEARCH_THOROUGH && *path == '/' ? link : "", installed);
	vec_each(each, installed)
		if (stat(*each, &status) == 0)
			news |= is_untried(finder, binary, status.st_ino ^ (uint64_t)timespec_ns(status.st_ctim),
					   (uint64_t)status.st_size);
	return news;
}

static void look(struct symbol_finder *finder, enum symbol_search search, int cancel_fd)
{
	struct store *store = finder->upkeep->store;
	int64_t start_ns = clock_monotonic_ns();
	struct error err;

	store_begin(store, STORE_READ);

	CLEANUP(named_binaries_clear) struct named_binaries binaries = store_read_named_binaries(store, false);
	store_end(store, NULL);
	if (finder->tried.count > MAX_TRIED)
		map_clear(&finder->tried);
	vec_each(binary, &binaries) {
		CLEANUP(strings_clear) struct strings installed = { 0 };

		if (!binary_lacks_symbols(binary) || !has_news(finder, binary, search, &installed))
			continue;

		const int r = try_files(finder, binary, &installed, cancel_fd, &err);
		start_ns = clock_monotonic_ns();
		if (r == -ECANCELED || r == -EBUSY) {
			map_clear(&finder->tried);
			break;
		}
		if (r < 0)
			log_line("no symbols for %s: %s", binary->path, err.message);
	}

	const int64_t now_ns = clock_monotonic_ns();
	finder->rest_until_ns = now_ns - start_ns > 10 * NS_PER_MS ? now_ns + REST_FACTOR * (now_ns - start_ns) : 0;
}

void symbols_find(struct symbol_finder *finder, enum symbol_search search, int cancel_fd)
{
	pthread_mutex_lock(&finder->mutex);
	if (search != SEARCH_QUICK || clock_monotonic_ns() >= finder->rest_until_ns)
		look(finder, search, cancel_fd);
	pthread_mutex_unlock(&finder->mutex);
}
