/*
 * The daemon's own request for the identity and layout of a file. The request brings two descriptors: the file, and
 * one for the encoded layout.
 */
#include "analysis/binary/elf/elf_file.h"
#include "analysis/binary/elf/kallsyms.h"
#include "worker/files.h"

static int read_elf(struct query *query, json_t *result, struct layout **ret, struct error *err)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(freep) char *hash = NULL;
	enum name_source names;
	int r = elf_file_open(TAKE_FD(query->files.items[0]), &file, err);

	if (r == -ENOEXEC) {
		json_put(result, "not_elf", json_true());
		*ret = layout_new();
		return 0;
	}
	if (r < 0)
		return r;
	elf_file_start_code_hash(file);
	json_put(result, "debug_file", json_integer(files_attach_debug(query->channel, file, "")));
	json_put(result, "common_file", json_integer(files_attach_split(query->channel, file, "")));
	if (elf_file_read_layout(file, ret, &names, err) < 0 || elf_file_code_hash(file, &hash, err) < 0)
		return err->code;
	json_put(result, "build_id", json_text(elf_file_build_id(file)));
	json_put(result, "code_hash", json_text(hash));
	json_put(result, "names", json_integer(names));
	return 0;
}

static int read_kernel(struct query *query, json_t *result, struct layout **ret, struct error *err)
{
	json_put(result, "names", json_integer(NAMES_SYMTAB));
	return kallsyms_read_layout(query->files.items[0], json_get_address(query->params, "kernel_slide"), ret, err);
}

int run_identify(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };

	if (query->files.count != 2)
		return error_set(err, -EUSAGE, "identify takes two descriptors");
	if ((json_object_get(query->params, "kernel_slide") ? read_kernel : read_elf)(query, result, &layout, err) < 0)
		return err->code;
	layout_encode(layout, &encoded);

	int r = write_all(query->files.items[1], encoded.items, encoded.count);
	return r < 0 ? error_set(err, r, "cannot hand over the layout: %m") : 0;
}
