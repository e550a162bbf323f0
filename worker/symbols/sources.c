#include "worker/symbols/sources.h"

#include <sys/stat.h>

#include "store/merge/imports.h"

/* No recording cuts or pads a build-id within so many digits. */
#define HASHED_DIGITS 8

void source_free(struct source *source)
{
	if (!source)
		return;
	symbol_file_clear(&source->file);
	closep(&source->fd);
	free(source->key);
	free(source->name);
	free(source);
}

DEFINE_CLEANUP(struct source *, source_free)

void sources_clear(struct sources *sources)
{
	vec_each(source, sources)
		source_free(*source);
	vec_clear(sources);
	map_clear(&sources->by_key);
}

static uint64_t hash_key(const char *key)
{
	return hash_bytes(key, strnlen(key, HASHED_DIGITS));
}

static char *read_key(const struct symbol_file *described, int fd)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	struct error ignored;
	char *hash;

	if (!*described->build_id && elf_file_open(dup(fd), &file, &ignored) == 0 &&
	    elf_file_code_hash(file, &hash, &ignored) == 0)
		return hash;
	return xstrdup(described->build_id);
}

static int add_source(struct sources *sources, int fd, const char *name, uint64_t input, struct error *err)
{
	CLEANUP(source_freep) struct source *source = xcalloc(1, sizeof(*source));
	struct stat status;

	*source = (struct source){ .name = xstrdup(name), .input = input, .fd = input ? -1 : dup(fd) };
	if (fstat(fd, &status) < 0)
		return error_set(err, -errno, "%s: cannot read it: %m", name);
	if (symbol_file_describe(fd, &source->file, err) < 0)
		return error_prefix(err, "%s", name);
	source->key = read_key(&source->file, fd);
	source->owner_uid = status.st_uid;
	source->size = (uint64_t)status.st_size;
	source->next = map_put(&sources->by_key, hash_key(source->key), source);
	vec_push(sources, TAKE(source));
	return 0;
}

static struct offer ask_input(struct query *query, uint64_t input)
{
	return files_ask(&query->client, json_pack("{ss sI sb}", "want", "input", "number", (json_int_t)input - 1,
						   "no_directory", true));
}

int sources_add_input(struct query *query, struct sources *sources, uint64_t input, struct error *err)
{
	CLEANUP(offer_clear) struct offer offer = ask_input(query, input);

	if (!offer.fds.count)
		return error_set(err, -ENOENT, "%s",
				 offer.reply ? json_get_text(offer.reply, "error") : "profctl serves the files");
	return add_source(sources, offer.fds.items[0], json_get_text(offer.reply, "name"), input, err);
}

void sources_add_offer(struct sources *sources, struct offer offer)
{
	struct error ignored;

	vec_each(fd, &offer.fds)
		add_source(sources, *fd, "a file that profd has", 0, &ignored);
	offer_clear(&offer);
}

void sources_find(const struct sources *sources, const char *key, bool is_whole, struct source_list *found)
{
	for (struct source *source = map_get(&sources->by_key, hash_key(key)); source; source = source->next)
		if (is_whole ? streq(key, source->key) : build_id_matches(key, source->key))
			vec_push(found, source);
}

int source_open(struct query *query, const struct source *source)
{
	if (!source->input)
		return dup(source->fd);

	CLEANUP(offer_clear) struct offer offer = ask_input(query, source->input);
	return offer.fds.count ? TAKE_FD(offer.fds.items[0]) : -1;
}
