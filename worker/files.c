#include "worker/files.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "analysis/binary/elf/internal.h"
#include "store/catalog.h"
#include "store/merge/imports.h"

#define MAX_OFFER_BYTES (256 * KIB)

static const struct wire *timed_provider;
static struct itimerval patience;

void files_limit_waiting(const struct wire *provider, int64_t total_ns)
{
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigprocmask(SIG_UNBLOCK, &alarm, NULL);
	signal(SIGALRM, SIG_DFL);
	timed_provider = provider;
	patience.it_value = (struct timeval){ total_ns / NS_PER_SECOND, total_ns % NS_PER_SECOND / 1000 };
}

/* A signal, because the client shares its descriptors with us and could undo a timeout set on them. */
static void begin_waiting(const struct wire *provider)
{
	if (provider == timed_provider)
		setitimer(ITIMER_REAL, &patience, NULL);
}

static void end_waiting(const struct wire *provider)
{
	if (provider != timed_provider)
		return;
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, &patience);
	patience.it_value.tv_usec |= 1; /* zero would mean no limit */
}

static struct offer ask_with_files(struct wire *provider, json_t *want, const struct fd_list *files)
{
	struct offer offer = { 0 };

	begin_waiting(provider);
	if (provider->fd >= 0 && wire_send(provider->fd, want, files, NULL) == 0)
		wire_receive(provider, MAX_OFFER_BYTES, &offer.reply, NULL);
	end_waiting(provider);
	json_decref(want);
	offer.fds = provider->fds;
	provider->fds = (struct fd_list){ 0 };
	return offer;
}

struct offer files_ask(struct wire *provider, json_t *want)
{
	return ask_with_files(provider, want, NULL);
}

struct offer files_ask_kept(struct query *query, const char *name)
{
	return files_ask(query->channel, json_pack("{ss ss sb}", "want", "cached", "identity", name, "any_part", true));
}

bool files_keep(struct query *query, int fd, const char *name, enum cache_part part, bool is_spare)
{
	json_t *want = json_pack("{ss ss si sb}", "want", "keep", "identity", name, "part", part, "spare", is_spare);
	CLEANUP(offer_clear) struct offer offer = ask_with_files(query->channel, want, &(struct fd_list){ &fd, 1 });

	return offer.fds.count;
}

void offer_clear(struct offer *offer)
{
	fd_list_close(&offer->fds);
	json_decref(TAKE(offer->reply));
}

int files_deliver(struct query *query, const struct bytes *data, struct error *err)
{
	CLEANUP(offer_clear) struct offer offer = files_ask(&query->client, json_pack("{ss}", "want", "output"));

	if (!offer.fds.count)
		return error_set(err, -EUSAGE, "this method writes to a file that the client provides; use profctl");

	begin_waiting(&query->client);
	int r = write_all(offer.fds.items[0], data->items, data->count);
	end_waiting(&query->client);
	return r < 0 ? error_set(err, r, "cannot hand over the output: %m") : 0;
}

static const char *offer_field(const struct offer *offer, size_t position, const char *name)
{
	return json_get_text(json_array_get(json_object_get(offer->reply, "files"), position), name);
}

struct elf_file *offer_open(struct offer *offer, size_t position)
{
	struct elf_file *file = NULL;
	struct error ignored;

	if (position < offer->fds.count)
		elf_file_open(TAKE_FD(offer->fds.items[position]), &file, &ignored);
	return file;
}

static struct elf_file *open_with_path(struct offer *offer, size_t position)
{
	struct elf_file *file = offer_open(offer, position);

	if (file)
		file->found_at = xstrdup(offer_field(offer, position, "path"));
	return file;
}

struct elf_file *files_open_named(struct query *query)
{
	CLEANUP(offer_clear) struct offer offer = files_ask(&query->client, json_pack("{ss}", "want", "named"));

	return open_with_path(&offer, 0);
}

/* Returns the position of the first file that `accept` takes, or -1. */
static int take_first(struct elf_file *file, struct offer *offer, bool (*accept)(struct elf_file *, int))
{
	for (size_t i = 0; i < offer->fds.count; i++)
		if (offer->fds.items[i] >= 0 && accept(file, dup(offer->fds.items[i])))
			return (int)i;
	return -1;
}

static json_t *want_for(const struct elf_file *file, const char *kind, const char *path)
{
	return json_pack("{ss ss so so}", "want", kind, "build_id", elf_file_build_id(file), "link",
			 json_text(elf_file_debuglink(file)), "path", json_text(path));
}

int files_attach_debug(struct wire *provider, struct elf_file *file, const char *path)
{
	if (!elf_file_wants_debug(file))
		return -1;

	CLEANUP(offer_clear) struct offer offer = files_ask(provider, want_for(file, "debug", path));
	return take_first(file, &offer, elf_file_offer_debug);
}

static int attach_common(struct wire *provider, struct elf_file *file, const char *path)
{
	CLEANUP(common_link_clear) struct common_link link = elf_file_wanted_common(file);

	if (!link.id)
		return -1;

	json_t *want = want_for(file, "common", path);

	json_put(want, "name", json_text(link.name));
	json_put(want, "common_id", json_text(link.id));

	CLEANUP(offer_clear) struct offer offer = files_ask(provider, want);
	return take_first(file, &offer, elf_file_offer_common);
}

static void ask_split(void *provider, const char *path, const char *directory, const char *name, struct fd_list *ret)
{
	json_t *want = json_pack("{ss so}", "want", name ? "dwo" : "dwp", "path", json_text(path));

	if (name) {
		json_put(want, "directory", json_text(directory));
		json_put(want, "name", json_text(name));
	}

	struct offer offer = files_ask(provider, want);

	*ret = offer.fds;
	json_decref(offer.reply);
}

int files_attach_split(struct wire *provider, struct elf_file *file, const char *path)
{
	elf_file_set_split_source(file, ask_split, provider, path);
	return attach_common(provider, file, path);
}

/* The daemon checked the copy when it made it. */
static struct elf_file *open_cached(struct query *query, const char *identity)
{
	CLEANUP(offer_clear)
	struct offer offer = files_ask(query->channel, json_pack("{ss ss}", "want", "cached", "identity", identity));
	struct elf_file *file = offer_open(&offer, 0);

	if (file) {
		take_first(file, &offer, elf_file_offer_debug);
		take_first(file, &offer, elf_file_offer_common);
	}
	return file;
}

static bool has_identity(struct elf_file *file, const char *identity)
{
	CLEANUP(freep) char *hash = NULL, *its = NULL;
	struct error ignored;

	if (elf_file_code_hash(file, &hash, &ignored) < 0)
		return false;
	its = binary_identity(elf_file_build_id(file), hash);
	return identity_has_code(identity, its);
}

int files_check_mapping(const struct elf_file *file, const char *path, const struct recorded_mapping *mapping,
			struct error *err)
{
	CLEANUP(freep) struct code_segment *segments = xcalloc(file->segments.count + 1, sizeof(*segments));
	size_t count = 0;

	vec_each(segment, &file->segments)
		segments[count++] = (struct code_segment){ segment->file_offset, segment->vaddr, segment->size };
	if (recorded_mapping_fits(mapping, segments, count))
		return 0;
	return error_set(err, -ESTALE,
			 "%s has its code elsewhere than the recorded file had it (0x%" PRIx64
			 " bytes at offset 0x%" PRIx64
			 "): it is another build, or patchelf or the like has changed one of the two",
			 path, mapping->size, mapping->file_offset);
}

static int check_file(const struct wanted_file *wanted, struct elf_file *file, const char *path, const char *how,
		      int64_t modified_ns, struct error *err)
{
	const char *build_id = elf_file_build_id(file);

	if (*wanted->build_id && !build_id_matches(wanted->build_id, build_id))
		return error_set(err, -ESTALE, "%s has the build-id %s, but the samples are of %s", path,
				 *build_id ? build_id : "(none)", wanted->build_id);
	if (wanted->identity && !has_identity(file, wanted->identity))
		return error_set(err, -ESTALE, "%s has other code than the file that was sampled", path);
	if (!wanted->identity && !*wanted->build_id && streq(how, "path") && modified_ns > wanted->unchanged_since_ns)
		return error_set(err, -ESTALE, "%s may have changed since the recording, which has no build-id for it",
				 path);
	return files_check_mapping(file, path, &wanted->mapping, err);
}

int files_find(struct query *query, const struct wanted_file *wanted, struct elf_file **ret, struct error *err)
{
	CLEANUP(offer_clear)
	struct offer offer = files_ask(&query->client, json_pack("{ss ss sO}", "want", "binary", "build_id",
								 wanted->build_id, "paths", wanted->paths));
	struct error refusal = { 0 }, problem;

	for (size_t i = 0; i < offer.fds.count; i++) {
		const char *path = offer_field(&offer, i, "path"), *how = offer_field(&offer, i, "how");
		bool named = streq(how, "named"), provable = wanted->identity || *wanted->build_id;
		CLEANUP(elf_file_freep) struct elf_file *file = NULL;
		struct stat status;

		if ((named && !wanted->is_named && !provable) || fstat(offer.fds.items[i], &status) < 0 ||
		    !(file = open_with_path(&offer, i)))
			continue;
		if (check_file(wanted, file, path, how, status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec,
			       &problem) < 0) {
			if (!refusal.code && (!named || wanted->is_named))
				refusal = problem;
			continue;
		}
		files_attach_debug(&query->client, file, path);
		files_attach_split(&query->client, file, path);
		*ret = TAKE(file);
		return 0;
	}
	if (refusal.code)
		return (*err = refusal).code;
	return error_set(err, -ENOENT, "the file %s%s%s is not here, or you may not read it",
			 json_string_value(json_array_get(wanted->paths, 0)),
			 *wanted->build_id ? " with the build-id " : "", wanted->build_id);
}

int files_open_local(struct query *query, const struct stored_binary *binary, struct elf_file **ret, struct error *err)
{
	CLEANUP(strings_clear) struct strings known = store_read_paths(query->store, binary->id);
	json_auto_t *paths = json_texts(&known);
	struct wanted_file wanted = {
		.build_id = binary->build_id,
		.identity = identity_is_provisional(binary->identity) ? NULL : binary->identity,
		.paths = paths,
		.is_named = json_object_get(query->params, "binary"),
		.mapping = recorded_mapping_of(binary->identity),
	};

	json_array_insert_new(paths, 0, json_text(binary->path));
	return files_find(query, &wanted, ret, err);
}

struct elf_file *files_open_path(struct query *query, const char *path)
{
	CLEANUP(offer_clear)
	struct offer offer =
		files_ask(&query->client, json_pack("{ss s[o]}", "want", "binary", "paths", json_text(path)));
	struct elf_file *file = NULL;

	for (size_t i = 0; i < offer.fds.count && !file; i++)
		if (streq(offer_field(&offer, i, "how"), "path"))
			file = open_with_path(&offer, i);
	return file;
}

bool files_is_build(struct elf_file *file, const struct stored_binary *binary)
{
	const char *build_id = elf_file_build_id(file);
	const struct recorded_mapping mapping = recorded_mapping_of(binary->identity);
	struct error ignored;

	if (identity_is_provisional(binary->identity))
		return *binary->build_id && build_id_matches(binary->build_id, build_id) &&
		       files_check_mapping(file, "", &mapping, &ignored) == 0;
	return streq(binary->build_id, build_id) && has_identity(file, binary->identity);
}

void files_attach_kept(struct query *query, const struct stored_binary *binary, struct elf_file *file)
{
	const char *names[] = { binary->identity, binary->build_id };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		CLEANUP(offer_clear) struct offer offer = files_ask_kept(query, names[i]);

		if (elf_file_wants_debug(file))
			take_first(file, &offer, elf_file_offer_debug);
		take_first(file, &offer, elf_file_offer_common);
	}

	CLEANUP(common_link_clear) struct common_link link = elf_file_wanted_common(file);
	if (link.id) {
		CLEANUP(offer_clear) struct offer offer = files_ask_kept(query, link.id);

		take_first(file, &offer, elf_file_offer_common);
	}
}

int files_open_binary(struct query *query, const struct stored_binary *binary, struct elf_file **ret, struct error *err)
{
	bool provisional = identity_is_provisional(binary->identity);

	if (binary->kind != BINARY_FILE)
		return error_set(err, -ENOENT, "%s has no file with its code; choose a binary with --binary",
				 binary->path);
	if (!provisional && !binary->identified)
		return error_set(err, -ENOENT,
				 "%s could not be read while it ran, so no file is known to be it; sample it again",
				 binary->path);
	if (!provisional && (*ret = open_cached(query, binary->identity))) {
		files_attach_kept(query, binary, *ret);
		files_attach_debug(&query->client, *ret, binary->path);
		files_attach_split(&query->client, *ret, binary->path);
		return 0;
	}
	if (files_open_local(query, binary, ret, err) == 0) {
		files_attach_kept(query, binary, *ret);
		return 0;
	}

	struct error cause = *err;
	return error_set(err, cause.code, "%s; name the right file with --binary PATH, or its tree with --symfs DIR",
			 cause.message);
}
