/*
 * Prints a binary's survey after a trip through its stored form.
 * Usage: dump_survey BINARY [DEBUG-FILE | --layout | --blocks]
 */
#include <inttypes.h>

#include "analysis/binary/blocks/read.h"
#include "analysis/binary/survey/stages.h"
#include "common/base/io.h"
#include "tests/oracle/forked_client.h"
#include "worker/files.h"

static void print_survey(const struct survey *survey, const struct survey *unstored)
{
	printf("%d\t%d\t%" PRIu32 "\n", survey->has_symbols, survey->has_dwarf, survey->starter);
	vec_each(function, &survey->functions) {
		printf("%" PRIu64 "\t%" PRIu64 "\t%u\t%u\t%u\t%u\t%u\t%u\t%s\t%s\t%s\t", function->vaddr,
		       function->file_offset, function->size, function->line, function->last_line, function->leader,
		       function->obstacle, function->flags, survey_string(survey, function->name),
		       survey_string(survey, function->source_name), survey_string(survey, function->file));
		for (uint32_t i = 0; i < function->alias_count; i++)
			printf("%s ", survey_string(survey, survey->aliases.items[function->first_alias + i]));
		putchar('\t');
		for (uint32_t i = 0; i < function->host_count; i++)
			printf("%u ", survey->hosts.items[function->first_host + i]);
		printf("\t%u\n", unstored->functions.items[function - survey->functions.items].probe_distance);
	}
}

static void print_blocks(const struct survey *survey, const struct survey *unstored)
{
	for (size_t i = 0; i < survey->blocks.blocks.count; i++) {
		const struct surveyed_block *block = &survey->blocks.blocks.items[i];

		printf("%" PRIu64 "\t%u\t%u\t%u\t%u\t%" PRIu64 "\t%s\n", block->vaddr, block->size, block->dominator,
		       block->flags, unstored->blocks.blocks.items[i].probe_distance,
		       survey->blocks.shapes.items[block->function],
		       survey_string(survey, survey->functions.items[block->function].name));
	}
}

static int dump(const char *path, const char *extra, struct error *err)
{
	CLEANUP(wire_clear) struct wire client = fork_client(NULL);
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(survey_clear) struct survey survey = { 0 };
	CLEANUP(survey_clear) struct survey stored = { 0 };
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	const bool layout_only = extra && streq(extra, "--layout");
	const bool blocks = extra && streq(extra, "--blocks");
	CLEANUP(own_ranges_clear) struct own_ranges own_code = { 0 };
	enum name_source names;

	if (elf_file_open(open_regular(path), &file, err) < 0)
		return err->code;
	if (extra && !layout_only && !blocks)
		elf_file_offer_debug(file, open_regular(extra));
	files_attach_split(&client, file, path);
	if (elf_file_read_layout(file, &layout, &names, err) < 0)
		return err->code;
	if (layout_only)
		survey_from_layout(layout, &survey);
	else if (survey_read(file, layout, &survey, err) < 0)
		return err->code;
	if (blocks && (own_code_exclude(file, &survey, &own_code, err) < 0 ||
		       block_table_read(file, layout, &own_code, &survey, err) < 0))
		return err->code;
	survey_encode(&survey, &encoded);
	if (survey_decode(encoded.items, encoded.count, &stored, err) < 0)
		return err->code;
	(blocks ? print_blocks : print_survey)(&stored, &survey);
	return 0;
}

int main(int argc, char **argv)
{
	struct error err;

	if (argc < 2)
		return 2;
	if (dump(argv[1], argv[2], &err) < 0) {
		log_line("%s", err.message);
		return 1;
	}
	return 0;
}
