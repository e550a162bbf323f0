/*
 * The daemon's own request for the identity and layout of a file. The request brings two descriptors: the file, and
 * one for the encoded layout. For a member of an archive, a third is room for its copy. Its request for an unwind table
 * is alike.
 */
#include "analysis/binary/elf/elf_file.h"
#include "analysis/binary/elf/kallsyms.h"
#include "analysis/binary/unwind/build.h"
#include "analysis/binary/zip.h"
#include "worker/files.h"

static void list_members(int fd, json_t *result)
{
	CLEANUP(members_clear) struct members members = zip_list_libraries(fd);
	json_t *list = json_put_array(result, "members");

	vec_each(member, &members)
		json_array_append_new(list, json_pack("{so so so}", "start", json_count(member->start), "size",
						      json_count(member->size), "name", json_text(member->name)));
}

static int open_file(const struct query *query, struct elf_file **ret, struct error *err)
{
	const struct member member = { json_get_count(query->params, "member_start"),
				       json_get_count(query->params, "member_size") };
	const int *fds = query->files.items;

	return member.size ? zip_open_member(fds[0], &member, dup(fds[2]), ret, err)
			   : elf_file_open(dup(fds[0]), ret, err);
}

static int read_elf(struct query *query, json_t *result, struct layout **ret, struct error *err)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(freep) char *hash = NULL;
	enum name_source names;
	int r = open_file(query, &file, err);

	if (r == -ENOEXEC) {
		json_put(result, "not_elf", json_true());
		list_members(query->files.items[0], result);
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

	if (query->files.count != (json_get_count(query->params, "member_size") ? 3 : 2))
		return error_set(err, -EUSAGE, "identify takes two descriptors, or three for a member");
	if ((json_object_get(query->params, "kernel_slide") ? read_kernel : read_elf)(query, result, &layout, err) < 0)
		return err->code;
	layout_encode(layout, &encoded);
	if (query->files.count == 3 && ftruncate(query->files.items[2], 0) < 0)
		return error_set(err, -errno, "cannot drop the copy of the member: %m");

	int r = write_all(query->files.items[1], encoded.items, encoded.count);
	return r < 0 ? error_set(err, r, "cannot hand over the layout: %m") : 0;
}

int run_unwind_table(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(bytes_clear) struct bytes table = { 0 };

	if (query->files.count != 2)
		return error_set(err, -EUSAGE, "unwind_table takes two descriptors");

	int r = open_file(query, &file, err);
	if (r < 0 && r != -ENOEXEC)
		return r;
	unwind_table_build(file, &table);
	r = write_all(query->files.items[1], table.items, table.count);
	return r < 0 ? error_set(err, r, "cannot hand over the unwind table: %m") : 0;
}
