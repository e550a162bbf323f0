#include "daemon/ingest/identify.h"

#include <inttypes.h>

#include "collector/live/image_file.h"
#include "common/base/text/text.h"
#include "store/catalog.h"

#define WELL_SAMPLED 500
/* Beyond this the table starts afresh, at the price of reading the files in use again. */
#define MAX_KNOWN_FILES 8192
#define MAX_RETRY_PAUSE_NS (3600 * NS_PER_SECOND)

/* What reading one version of a file has shown. */
struct known_file {
	struct file_version version;
	char *identity; /* NULL if it is no ELF file, or unreadable */
	struct debug_paths debug_paths;
	struct members members;		  /* if it is a zip archive */
	struct known_file *known_members; /* one for each */
	uint64_t samples;
	int64_t retry_ns, pause_ns; /* monotonic; 0 unless its worker crashed or hung */
	bool unreadable;
	bool to_cache; /* the stored names are this file's, and it is not in the cache yet */
};

struct identifier {
	struct examiner examiner;
	struct collector *collector;
	struct store *store;
	const struct cache *cache;
	struct inspector *inspector;
	struct map files; /* by the hash of the version */
	struct known_file kernel, vdso;
	int64_t rest_until_ns; /* monotonic; after a worker hung, the rest of the window is stored unread */
};

struct identifier *identifier_new(struct examiner examiner, struct collector *collector, struct store *store,
				  const struct cache *cache)
{
	struct identifier *identifier = xcalloc(1, sizeof(*identifier));

	*identifier = (struct identifier){ examiner, collector, store, cache, collector_inspector(collector) };
	return identifier;
}

static void known_file_clear(struct known_file *known)
{
	for (size_t i = 0; i < known->members.count; i++)
		known_file_clear(&known->known_members[i]);
	free(TAKE(known->known_members));
	members_clear(&known->members);
	free(TAKE(known->identity));
	debug_paths_clear(&known->debug_paths);
}

static void known_file_free(struct known_file *known)
{
	if (known)
		known_file_clear(known);
	free(known);
}

static void forget_files(struct identifier *identifier)
{
	map_each(slot, &identifier->files)
		known_file_free(slot->value);
	map_clear(&identifier->files);
}

void identifier_free(struct identifier *identifier)
{
	forget_files(identifier);
	known_file_clear(&identifier->kernel);
	known_file_clear(&identifier->vdso);
	free(identifier);
}

static struct known_file *find_file(const struct identifier *identifier, const struct image *image)
{
	if (!(image->state & IMAGE_LOCATED))
		return NULL;

	struct known_file *known = map_get(&identifier->files, hash_bytes(&image->version, sizeof(image->version)));
	return known && memcmp(&known->version, &image->version, sizeof(image->version)) == 0 ? known : NULL;
}

static int store_findings(const struct identifier *identifier, struct file_findings *findings, enum binary_kind kind,
			  const char *path, struct known_file *known, struct error *err)
{
	if (findings_store(identifier->store, identifier->cache, findings, kind, path, &known->to_cache, err) < 0)
		return err->code;
	known_file_clear(known);
	known->identity = TAKE(findings->identity);
	known->debug_paths = findings->debug_paths;
	findings->debug_paths = (struct debug_paths){ 0 };
	return 0;
}

/* The file could not be read: its counts are kept under what the kernel said about it. */
static int bind_unread(struct store *store, const struct image *image, struct binding *ret, struct error *err)
{
	CLEANUP(freep)
	char *raw = xasprintf("unread:%" PRIx32 ":%" PRIx32 ":%" PRIu64 ":%" PRIu64 ":%s", image->file.major,
			      image->file.minor, image->file.inode, image->file.generation, image->path);
	CLEANUP(freep) char *identity = text_inert(raw);

	store_begin(store, STORE_WRITE);
	*ret = (struct binding){ store_add_binary(
		store, &(struct binary_record){ BINARY_FILE, identity, "", NULL, image->path }) };
	return store_end(store, err);
}

static int bind_pseudo(struct store *store, enum binary_kind kind, struct binding *ret, struct error *err)
{
	store_begin(store, STORE_WRITE);
	*ret = (struct binding){ store_pseudo_binary(store, kind), .addressless = true };
	return store_end(store, err);
}

/* The id is 0 if the binary has left the database since it was read. */
static int bind_known(struct store *store, const struct known_file *known, struct image *image, struct binding *ret,
		      struct error *err)
{
	bool new_path = !(image->state & IMAGE_SETTLED);

	store_begin(store, new_path ? STORE_WRITE : STORE_READ);
	*ret = (struct binding){ store_find_binary(store, known->identity), image->copy_shift };
	if (ret->binary_id && new_path)
		store_add_path(store, ret->binary_id, image->path);
	if (store_end(store, err) < 0)
		return err->code;
	image->state |= ret->binary_id ? IMAGE_SETTLED : 0;
	return 0;
}

/* A worker's crash or hang may not be the file's fault, so it is tried again after longer and longer pauses. */
static void plan_retry(struct known_file *known, int64_t last_pause_ns, int outcome)
{
	bool again = outcome == -ETIMEDOUT || outcome == -ECHILD || outcome == -ECONNRESET;

	known->pause_ns = again ? MIN(MAX(8 * last_pause_ns, NS_PER_SECOND), MAX_RETRY_PAUSE_NS) : 0;
	known->retry_ns = again ? clock_monotonic_ns() + known->pause_ns : 0;
}

static int bind_builtin(struct identifier *identifier, struct image *image, struct binding *ret, struct error *err)
{
	bool kernel = image->kind == IMAGE_KERNEL;
	struct known_file *known = kernel ? &identifier->kernel : &identifier->vdso;
	CLEANUP(file_findings_clear) struct file_findings findings = { 0 };

	if (known->identity && bind_known(identifier->store, known, image, ret, err) < 0)
		return err->code;
	if (known->identity && ret->binary_id && (!known->retry_ns || known->retry_ns > clock_monotonic_ns()))
		return 0;

	int r = kernel ? examine_kernel(&identifier->examiner, identifier->collector, &findings, err)
		       : examine_vdso(&identifier->examiner, &findings, err);
	if (r < 0)
		log_line("no names for %s: %s", image->path, err->message);
	plan_retry(known, known->pause_ns, r);
	if (!findings.code_hash)
		return bind_unread(identifier->store, image, ret, err);
	if (store_findings(identifier, &findings, kernel ? BINARY_KERNEL : BINARY_FILE, image->path, known, err) < 0)
		return err->code;
	return bind_known(identifier->store, known, image, ret, err);
}

/* Leaves *ret NULL if the file is out of reach for now. */
static int read_file(struct identifier *identifier, const struct series *series, struct known_file **ret,
		     struct error *err)
{
	CLEANUP(file_findings_clear) struct file_findings findings = { 0 };
	const struct image *image = series->image;
	const struct known_file *earlier = find_file(identifier, image);
	struct file_version version;

	if (clock_monotonic_ns() < identifier->rest_until_ns)
		return 0;

	CLEANUP(closep) int fd = inspector_open(identifier->inspector, image, &series->place, &version);
	int r = fd < 0 ? fd : examine_file(&identifier->examiner, fd, image->path, series->place.pid, &findings, err);

	if (r == -ETIMEDOUT)
		identifier->rest_until_ns = clock_monotonic_ns() + NS_PER_SECOND;
	if (fd < 0 || !image_file_unchanged(fd, &version))
		return 0;
	if (r < 0)
		log_line("no names for %s: %s", image->path, err->message);
	/* Only what the file itself causes is remembered, not a shortage of ours. */
	if (r == -EMFILE || r == -ENFILE || r == -ENOMEM || r == -EAGAIN)
		return 0;

	struct known_file known = { image->version, .unreadable = r < 0 };
	plan_retry(&known, earlier ? earlier->pause_ns : 0, r);
	if (findings.code_hash && store_findings(identifier, &findings, BINARY_FILE, image->path, &known, err) < 0)
		return err->code;
	known.members = findings.members;
	findings.members = (struct members){ 0 };
	if (known.members.count)
		known.known_members = xcalloc(known.members.count, sizeof(known));
	if (known.identity)
		cache_restrict(identifier->cache, known.identity, fd);
	if (identifier->files.count >= MAX_KNOWN_FILES)
		forget_files(identifier);
	*ret = memcpy(xcalloc(1, sizeof(known)), &known, sizeof(known));
	known_file_free(map_put(&identifier->files, hash_bytes(&known.version, sizeof(known.version)), *ret));
	return 0;
}

static int bind_file(struct identifier *identifier, const struct series *series, struct binding *ret, struct error *err)
{
	struct store *store = identifier->store;
	struct image *image = series->image;
	struct known_file *known = find_file(identifier, image);

	*ret = (struct binding){ 0 };
	if (known && known->retry_ns && known->retry_ns <= clock_monotonic_ns())
		known = NULL;
	if (known && known->identity && bind_known(store, known, image, ret, err) < 0)
		return err->code;
	if (image->state & IMAGE_LOCATED && (!known || (known->identity && !ret->binary_id))) {
		known = NULL;
		if (read_file(identifier, series, &known, err) < 0 ||
		    (known && known->identity && bind_known(store, known, image, ret, err) < 0))
			return err->code;
	}
	/* An archive is opened again for each member. */
	if (known && !known->retry_ns && !known->members.count) {
		inspector_settle(identifier->inspector, &image->version);
		known->samples += series->totals[COUNT_IP];
	}
	if (ret->binary_id)
		return 0;
	/* Memory that was not shown to be a file's text, or a file that a JIT maps its code from. */
	if (image->kind == IMAGE_COPY || (known ? !known->unreadable : starts_with(image->path, "/memfd:")))
		return bind_pseudo(store, BINARY_ANONYMOUS, ret, err);
	return bind_unread(store, image, ret, err);
}

static int bind_series(struct identifier *identifier, const struct series *series, struct binding *ret,
		       struct error *err)
{
	switch (series->image->kind) {
	case IMAGE_ANONYMOUS:
		return bind_pseudo(identifier->store, BINARY_ANONYMOUS, ret, err);
	case IMAGE_UNMAPPED:
		return bind_pseudo(identifier->store, BINARY_UNMAPPED, ret, err);
	case IMAGE_KERNEL:
	case IMAGE_VDSO:
		return bind_builtin(identifier, series->image, ret, err);
	default:
		return bind_file(identifier, series, ret, err);
	}
}

/* `image` is that of a series that window_split_members() made of `archive`. */
static int bind_member(struct identifier *identifier, const struct series *archive, struct image *image,
		       struct binding *ret, struct error *err)
{
	const struct known_file *container = find_file(identifier, archive->image);
	struct known_file *known = &container->known_members[image->member];
	CLEANUP(file_findings_clear) struct file_findings findings = { 0 };
	struct file_version version;

	if (known->identity && bind_known(identifier->store, known, image, ret, err) < 0)
		return err->code;
	if (ret->binary_id)
		return 0;

	const bool rests = known->unreadable || clock_monotonic_ns() < MAX(known->retry_ns, identifier->rest_until_ns);
	CLEANUP(closep)
	int fd = rests ? -1 : inspector_open(identifier->inspector, archive->image, &archive->place, &version);
	if (fd >= 0) {
		const int r = examine_member(&identifier->examiner, fd, &container->members.items[image->member],
					     image->path, archive->place.pid, &findings, err);

		plan_retry(known, known->pause_ns, r);
		known->unreadable = !findings.code_hash && !known->retry_ns;
		if (r == -ETIMEDOUT)
			identifier->rest_until_ns = clock_monotonic_ns() + NS_PER_SECOND;
		if (r < 0)
			log_line("no names for %s: %s", image->path, err->message);
	}
	if (!findings.code_hash || !image_file_unchanged(fd, &version))
		return bind_unread(identifier->store, image, ret, err);
	if (store_findings(identifier, &findings, BINARY_FILE, image->path, known, err) < 0)
		return err->code;
	return bind_known(identifier->store, known, image, ret, err);
}

int identifier_bind(struct identifier *identifier, struct window *window, struct bindings *ret, struct error *err)
{
	const size_t count = window->series.count;

	while (ret->count < count)
		vec_push(ret, { 0 });
	for (size_t i = 0; i < count; i++) {
		struct series *series = window->series.items[i];

		if (bind_series(identifier, series, &ret->items[i], err) < 0)
			return err->code;

		const struct known_file *known = find_file(identifier, series->image);
		if (known && known->members.count)
			window_split_members(window, series, &known->members);
		while (ret->count < window->series.count) {
			vec_push(ret, { 0 });
			if (bind_member(identifier, series, window->series.items[ret->count - 1]->image, vec_last(ret),
					err) < 0)
				return err->code;
		}
	}
	return 0;
}

void identifier_cache(struct identifier *identifier, const struct series *series)
{
	const struct cache *cache = identifier->cache;
	struct known_file *known = find_file(identifier, series->image);
	struct file_version version;
	struct error err;

	if (!known || !known->to_cache || known->samples < WELL_SAMPLED || !cache->max_bytes)
		return;

	CLEANUP(closep) int fd = inspector_open(identifier->inspector, series->image, &series->place, &version);
	if (fd < 0)
		return;
	known->to_cache = false;
	if (examine_cache_file(identifier->store, cache, fd, known->identity, &known->debug_paths, &err) < 0) {
		known->to_cache = err.code == -ENOSPC;
		if (!known->to_cache)
			log_line("%s: %s", series->image->path, err.message);
	}
}
