#include "analysis/binary/pseudo_probes/read.h"

#include <nettle/md5.h>

#include "analysis/binary/elf/internal.h"
#include "analysis/binary/pseudo_probes/codec.h"

#define PROBES ".pseudo_probe"
#define DESCRIPTIONS ".pseudo_probe_desc"

bool elf_file_has_pseudo_probes(const struct elf_file *file)
{
	return elf_find_section(file->elf, PROBES, NULL) || elf_find_section(file->debug, PROBES, NULL);
}

static void add_anchor(const struct elf_symbol *symbol, void *context)
{
	struct probe_anchors *anchors = context;
	struct md5_ctx md5;
	uint8_t digest[MD5_DIGEST_SIZE] = { 0 };
	struct cursor first = cursor_over(digest, sizeof(digest));

	if (symbol->kind == SYMBOL_OTHER)
		return;
	md5_init(&md5);
	md5_update(&md5, strcspn(symbol->name, "@"), (const uint8_t *)symbol->name);
	md5_digest(&md5, sizeof(digest), digest);
	vec_push(anchors, { cursor_u64(&first), symbol->vaddr, symbol->size });
}

static bool read_section(const struct elf_file *file, const char *name, struct bytes *out)
{
	return (elf_append_sections(file->fd, file->elf, name, out) ||
		elf_append_sections(file->debug_fd, file->debug, name, out)) &&
	       out->count <= UINT32_MAX;
}

int pseudo_probes_read(struct elf_file *file, struct pseudo_probes *table, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes descriptions = { 0 }, probes = { 0 };
	CLEANUP(probe_anchors_clear) struct probe_anchors anchors = { 0 };

	elf_file_walk_symbols(file, add_anchor, &anchors);
	if (!read_section(file, DESCRIPTIONS, &descriptions) || !read_section(file, PROBES, &probes) ||
	    !pseudo_probes_decode(table, cursor_over(descriptions.items, descriptions.count),
				  cursor_over(probes.items, probes.count), &anchors))
		return error_set(err, -EBADMSG,
				 "the binary's sections " PROBES " and " DESCRIPTIONS " are incomplete, damaged or "
				 "above 4 GiB; name the file as it was linked with --binary");
	if (!table->placed.count)
		return error_set(
			err, -ENODATA,
			"pseudo-probes are placed by symbols, and the binary has none; install its debug file, "
			"or name the unstripped file with --binary");
	return 0;
}
