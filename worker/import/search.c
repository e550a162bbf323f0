#include "worker/import/search.h"

#include "analysis/binary/elf/internal.h"

/* A smaller file is read too soon to be worth a thread. */
#define THREADED_MIN_BYTES MIB
/* Bounds the memory of tables that are read at once, which are a part of their files. */
#define THREADED_MAX_BYTES (512 * MIB)

static void read_names(void *context)
{
	struct file_names *names = context;
	CLEANUP(layout_freep) struct layout *layout = NULL;

	if (elf_file_read_layout(names->file, &layout, &names->source, &names->failure) == 0)
		layout_encode(layout, &names->encoded);
}

static struct side_job *job_of(struct file_names *names)
{
	if (!names->job.run)
		names->job = (struct side_job){ read_names, names };
	return &names->job;
}

int file_names_finish(struct file_names *names, struct error *err)
{
	side_job_finish(job_of(names));
	return names->encoded.count ? 0 : (*err = names->failure).code;
}

void file_names_clear(struct file_names *names)
{
	side_job_cancel(&names->job);
	bytes_clear(&names->encoded);
}

static void search_free(struct search *search)
{
	if (!search)
		return;
	file_names_clear(&search->names);
	elf_file_free(search->names.file);
	free(search->build_id);
	free(search);
}

void searches_clear(struct searches *searches)
{
	map_each(slot, &searches->by_image)
		search_free(slot->value);
	map_clear(&searches->by_image);
}

struct elf_file *searches_file(const struct searches *searches, const struct image *image)
{
	struct search *search = map_get(&searches->by_image, (uintptr_t)image);

	if (!search)
		return NULL;
	side_job_cancel(&search->names.job);
	return search->names.file;
}

void searches_drop(struct searches *searches, const struct image *image)
{
	struct search *search = map_remove(&searches->by_image, (uintptr_t)image);

	if (search)
		searches->threaded_bytes -= search->threaded_bytes;
	search_free(search);
}

struct search *searches_get(struct searches *searches, struct query *query, const struct image *image,
			    const char *build_id, const struct recorded_mapping *mapping, int64_t recorded_ns)
{
	struct search *search = map_get(&searches->by_image, (uintptr_t)image);

	if (search && streq(search->build_id, build_id) && !memcmp(&search->mapping, mapping, sizeof(*mapping)))
		return search;

	json_auto_t *paths = json_pack("[o]", json_text(image->path));
	const struct wanted_file wanted = { build_id, .paths = paths, .unchanged_since_ns = recorded_ns,
					    .mapping = *mapping };

	searches_drop(searches, image);
	map_put(&searches->by_image, (uintptr_t)image, search = xcalloc(1, sizeof(*search)));
	*search = (struct search){ xstrdup(build_id), *mapping };
	if (files_find(query, &wanted, &search->names.file, &search->failure) < 0)
		return search;

	const uint64_t size = search->names.file->size;
	elf_file_start_code_hash(search->names.file);
	if (size >= THREADED_MIN_BYTES && searches->threaded_bytes + size <= THREADED_MAX_BYTES) {
		searches->threaded_bytes += search->threaded_bytes = size;
		side_job_start(job_of(&search->names));
	}
	return search;
}
