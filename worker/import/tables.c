#include "worker/import/tables.h"

#include "analysis/binary/elf/internal.h"
#include "analysis/binary/unwind/build.h"
#include "common/base/text/text.h"
#include "store/merge/imports.h"
#include "worker/import/kernel.h"

struct made_table {
	struct bytes bytes; /* empty without the file */
	struct unwind_table table;
};

void import_tables_clear(struct import_tables *tables)
{
	map_each(slot, &tables->by_image) {
		bytes_clear(&((struct made_table *)slot->value)->bytes);
		free(slot->value);
	}
	map_clear(&tables->by_image);
}

/* `perf record --buildid-mmap` gives the vDSO no build-id, but it is a part of the kernel. */
static struct elf_file *open_vdso_by_kernel(const struct import_tables *tables)
{
	const char *recorded = recording_build_id(tables->recording, tables->recording->machine.kernel);
	struct wire *client = &tables->query->client;
	CLEANUP(offer_clear) struct offer kernel = files_ask(client, json_pack("{ss}", "want", "kernel"));

	if (*recorded ? !build_id_matches(recorded, json_get_text(kernel.reply, "build_id"))
		      : !import_may_be_this_boot(tables->query, tables->recording, tables->recorded_ns))
		return NULL;

	CLEANUP(offer_clear)
	struct offer offer =
		files_ask(client, json_pack("{ss s[s] sb}", "want", "binary", "paths", "[vdso]", "same_kernel", true));
	return offer_open(&offer, offer.fds.count - 1);
}

struct elf_file *import_tables_open(const struct import_tables *tables, const struct image *image)
{
	json_auto_t *paths = json_pack("[o]", json_text(image->path));
	CLEANUP(freep) char *name = text_inert(text_basename(image->path));
	const struct wanted_file wanted = {
		recording_build_id(tables->recording, image),
		.paths = paths,
		.unchanged_since_ns = tables->recorded_ns,
		.is_named = tables->named && streq(name, text_basename(tables->named->found_at)),
		.mapping = recording_mapping(tables->recording, image),
	};
	struct elf_file *file = NULL;
	struct error ignored; /* the search for its names reports it */

	if (files_find(tables->query, &wanted, &file, &ignored) < 0 && image->kind == IMAGE_VDSO)
		file = open_vdso_by_kernel(tables);
	return file;
}

static void make(const struct import_tables *tables, const struct image *image, struct made_table *made)
{
	CLEANUP(elf_file_freep) struct elf_file *file = import_tables_open(tables, image);

	/* Any other vDSO gets an empty table, since kernels build it with frame pointers. */
	if (!file && image->kind != IMAGE_VDSO)
		return;
	unwind_table_build(file, &made->bytes);
	unwind_table_open(made->bytes.items, made->bytes.count, &made->table);
}

const struct unwind_table *import_tables_get(struct import_tables *tables, const struct image *image)
{
	struct made_table *made = map_get(&tables->by_image, (uintptr_t)image);

	if (!made) {
		map_put(&tables->by_image, (uintptr_t)image, made = xcalloc(1, sizeof(*made)));
		make(tables, image, made);
	}
	return made->bytes.count ? &made->table : NULL;
}
