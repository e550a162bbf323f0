/* Also lists the binaries that lack symbols. */
#include "worker/symbols/symbols.h"

#include <sys/stat.h>

#include "analysis/binary/blocks/read.h"
#include "analysis/binary/elf/internal.h"
#include "analysis/binary/survey/own_code.h"
#include "analysis/binary/survey/stages.h"
#include "store/catalog.h"
#include "store/symbols.h"
#include "worker/coverage/evidence.h"
#include "worker/symbols/sources.h"

int symbols_survey(struct elf_file *file, const struct layout *layout, bool with_blocks, struct survey *ret,
		   struct error *err)
{
	CLEANUP(own_ranges_clear) struct own_ranges ranges = { 0 };
	struct error refusal; /* to watch it, which is not asked for here */

	if (survey_read(file, layout, ret, err) < 0)
		return err->code;
	own_code_exclude(file, ret, &ranges, &refusal);
	return with_blocks ? block_table_read(file, layout, &ranges, ret, err) : 0;
}

/* Another user may have put a copy with false names at the binary's old path. */
static bool is_believed(struct query *query, const struct stored_binary *binary, const struct elf_file *file)
{
	CLEANUP(offer_clear) struct offer given = files_ask(&query->client, json_pack("{ss}", "want", "named"));
	struct stat status;

	return given.fds.count || json_get_bool(given.reply, "has_symfs") ||
	       (fstat(file->fd, &status) == 0 &&
		(!status.st_uid || status.st_uid == json_get_count(query->daemon, "uid") ||
		 store_names_belong_to(query->store, binary->identity, status.st_uid)));
}

static bool survey_better_file(struct query *query, const struct stored_binary *binary, const struct survey *stored,
			       struct survey *ret)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(layout_freep) struct layout *layout = NULL;
	enum name_source names;
	struct error err;

	return files_open_binary(query, binary, &file, &err) == 0 && is_believed(query, binary, file) &&
	       (file->debug || elf_find_section(file->elf, ".debug_info", NULL) ||
		(!stored->has_symbols && elf_file_has_symtab(file))) &&
	       elf_file_read_layout(file, &layout, &names, &err) == 0 &&
	       symbols_survey(file, layout, stored->blocks.blocks.count, ret, &err) == 0;
}

/* What the code showed stays as it was surveyed. Without DWARF no source is called dead in any case. */
static void survey_with_names(const struct layout *layout, const struct survey *stored, struct survey *ret)
{
	survey_from_layout(layout, ret);
	vec_each(function, &ret->functions) {
		const uint32_t position = survey_find_start(stored, function->vaddr);

		if (position != SURVEY_NONE)
			function->flags |= stored->functions.items[position].flags & ~SURVEYED_NO_SOURCE;
		if (function->obstacle != OBSTACLE_COLD_PART)
			function->obstacle = position == SURVEY_NONE ? OBSTACLE_NO_UNWIND_ENTRY
								     : stored->functions.items[position].obstacle;
		if (function->obstacle == OBSTACLE_UNPROVEN_START && function->name)
			function->obstacle = OBSTACLE_NOT_SURVEYED;
	}
	if (stored->starter != SURVEY_NONE)
		ret->starter = survey_find_start(ret, stored->functions.items[stored->starter].vaddr);
	block_table_adopt(ret, stored);
}

void symbols_improve_survey(struct query *query, const struct stored_binary *binary, const struct layout *layout,
			    bool has_names, struct survey *survey)
{
	CLEANUP(survey_clear) struct survey better = { 0 };

	if (survey->has_dwarf)
		return;
	if (!binary || !survey_better_file(query, binary, survey, &better)) {
		if (!layout || !has_names || survey->has_symbols)
			return;
		survey_clear(&better);
		survey_with_names(layout, survey, &better);
	}
	survey_clear(survey);
	*survey = better;
	better = (struct survey){ 0 };
}

struct layout *symbols_recorded_layout(struct query *query, const struct stored_binary *binary)
{
	CLEANUP(offer_clear) struct offer offer = files_ask_kept(query, binary->build_id);
	const struct recorded_mapping mapping = recorded_mapping_of(binary->identity);
	struct layout *layout = NULL;
	struct error ignored;

	for (size_t i = 0; i < offer.fds.count && !layout; i++)
		symbol_file_read_layout(offer.fds.items[i], NULL, &mapping, &layout, &ignored);
	return layout;
}

bool symbols_lack_only_code(struct query *query, const char *key)
{
	CLEANUP(sources_clear) struct sources kept = { 0 };
	bool has_code = false, has_debug = false;

	sources_add_offer(&kept, files_ask_kept(query, key));
	vec_each(source, &kept) {
		has_code |= (*source)->file.has_code;
		has_debug |= (*source)->file.has_dwarf;
	}
	return has_debug && !has_code;
}

/* "binary" if its debug file has come, and could not be used in full without the code. */
static const char *what_is_needed(struct query *query, const struct named_binary *binary)
{
	if (!*binary->key || symbols_lack_only_code(query, binary->names.known ? binary->identity : binary->key))
		return "binary";
	return binary_lacks_names(binary) ? "symbols" : "dwarf";
}

/* A stripped Go program has its names, lines and inlining in a table of its own, unless it holds C code too. */
static bool is_pure_go(struct query *query, const struct named_binary *binary)
{
	if (binary->names.value != NAMES_MINI_DEBUG_INFO ||
	    (binary->survey_owner_uid.known && !binary_has_dwarf(binary)))
		return false;

	CLEANUP(layout_freep) struct layout *layout = evidence_load_layout(query->store, binary->id);
	bool is_go = false;

	for (size_t i = 0; layout && i < layout->functions.count; i++) {
		const char *name = layout_string(layout, layout->functions.items[i].name);

		if (!*name)
			return false;
		is_go |= streq(name, "runtime.main");
	}
	return is_go;
}

int run_symbols(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(named_binaries_clear) struct named_binaries binaries = store_read_named_binaries(query->store, true);
	json_t *list = json_put_array(result, "binaries");

	vec_each(binary, &binaries)
		if (binary_lacks_symbols(binary) && !is_pure_go(query, binary))
			json_array_append_new(list, json_pack("{so so so sb ss}", "path", json_text(binary->path),
							      "build_id", json_text(binary->build_id), "samples",
							      json_count(binary->samples), "watched",
							      binary->survey_owner_uid.known, "needs",
							      what_is_needed(query, binary)));
	return 0;
}
