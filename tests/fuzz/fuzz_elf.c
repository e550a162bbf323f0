/* ELF files: segments, symbols, unwind tables, PLTs, Go's table, surveys and blocks. What is read must be storable. */
#include "analysis/binary/blocks/read.h"
#include "analysis/binary/elf/symbol_file.h"
#include "analysis/binary/go/table.h"
#include "analysis/binary/survey/own_code.h"
#include "analysis/binary/survey/stages.h"
#include "analysis/binary/unwind/build.h"
#include "common/model/unwind_table.h"
#include "tests/fuzz/fuzz.h"

static void store_survey(const struct survey *survey)
{
	CLEANUP(survey_clear) struct survey stored = { 0 };
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	struct error err;

	survey_encode(survey, &encoded);
	REQUIRE(survey_decode(encoded.items, encoded.count, &stored, &err) == 0);
	REQUIRE(stored.functions.count == survey->functions.count);
}

static void survey_both_ways(struct elf_file *file, const struct layout *layout)
{
	CLEANUP(survey_clear) struct survey whole = { 0 };
	CLEANUP(survey_clear) struct survey names = { 0 };
	CLEANUP(own_ranges_clear) struct own_ranges ranges = { 0 };
	struct error err;

	if (survey_read(file, layout, &whole, &err) == 0) {
		own_code_exclude(file, &whole, &ranges, &err);
		block_table_read(file, layout, &ranges, &whole, &err);
		store_survey(&whole);
	}
	survey_from_layout(layout, &names);
	block_table_adopt(&names, &whole);
	store_survey(&names);
}

static void read_go_frames(struct go_table *table)
{
	CLEANUP(source_frames_clear) struct source_frames frames = { 0 };
	struct source_line line;

	vec_each(function, go_table_functions(table)) {
		for (uint64_t at = function->vaddr; at - function->vaddr < MIN(function->size, 64); at++) {
			REQUIRE(!go_table_frames(table, at, &frames) || frames.items[0].name == function->name);
			REQUIRE(!go_table_line(table, at, &line) ||
				(line.end > at && streq(line.file, vec_last(&frames)->file)));
		}
	}
}

static void read_as_debug_file(const uint8_t *data, size_t size, const struct layout *base)
{
	CLEANUP(symbol_file_clear) struct symbol_file described = { 0 };
	CLEANUP(layout_freep) struct layout *layout = NULL, *stored = NULL;
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	CLEANUP(closep) int fd = fuzz_file(data, size);
	struct error err;

	if (symbol_file_describe(fd, &described, &err) < 0 ||
	    symbol_file_read_layout(fd, base, &(struct recorded_mapping){ 4 * KIB, 4 * KIB }, &layout, &err) < 0)
		return;
	layout_encode(layout, &encoded);
	REQUIRE(layout_decode(encoded.items, encoded.count, &stored, &err) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(layout_freep) struct layout *stored = NULL;
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	CLEANUP(freep) char *hash = NULL;
	enum name_source names;
	struct error err;

	read_as_debug_file(data, size, NULL);
	if (elf_file_open(fuzz_file(data, size), &file, &err) < 0 || elf_file_code_hash(file, &hash, &err) < 0)
		return 0;
	elf_file_offer_debug(file, fuzz_file(data, size));
	if (elf_file_read_layout(file, &layout, &names, &err) < 0)
		return 0;
	layout_encode(layout, &encoded);
	REQUIRE(layout_decode(encoded.items, encoded.count, &stored, &err) == 0);
	REQUIRE(stored->functions.count == layout->functions.count);
	encoded.count = 0;
	unwind_table_build(file, &encoded);
	REQUIRE(unwind_table_open(encoded.items, encoded.count, &(struct unwind_table){ 0 }));
	survey_both_ways(file, layout);
	if (go_table_of(file))
		read_go_frames(go_table_of(file));
	read_as_debug_file(data, size, layout);
	return 0;
}
