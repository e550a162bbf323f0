/* The text input of AutoFDO's create_gcov: three counted lists, of ranges, IP samples and branches. */
#include <inttypes.h>

#include "analysis/binary/dwarf/debug_info.h"
#include "analysis/binary/elf/internal.h"
#include "analysis/export/consumer.h"
#include "analysis/export/languages.h"
#include "analysis/heat/function_heat.h"

/* create_gcov leaves out every function that has no more samples than this. */
#define FUNCTION_SAMPLES_FLOOR 10

/*
 * In a profile's table of names, create_gcov 0.19 gives each length in words. GCC 12 takes it for bytes, and crashes.
 * This rewrites the table if the first name, the empty one, is padded to a word, and so leaves a later one's alone.
 */
static const char mend_names[] = "perl -0777 -i -pe '($h, $n, $r) = unpack \"a20 V a*\"; next if $r !~ /^\\x01\\0{7}/; "
				 "$_ = $h . pack \"V\", $n; while ($n--) { $l = unpack \"V\", substr $r, 0, 4, \"\"; "
				 "$_ .= pack \"V/Z*\", unpack \"Z*\", substr $r, 0, 4 * $l, \"\" } $_ .= $r' --";

/* Only create_gcov 0.19 and older have this option. None of them prints its version. */
#define IS_OLD_CREATE_GCOV "create_gcov --help 2>&1 | grep -q max_ggc_memory"

/* The two agree for what GNU ld links, but not for lld, mold or BOLT. */
enum numbering {
	FROM_FIRST_SEGMENT, /* up to create_gcov 0.19: the distance in memory from the first segment of any kind */
	FILE_OFFSETS,	    /* from 0.20.1 on */
};

static uint64_t image_base(const struct elf_file *file)
{
	const GElf_Phdr *first = elf_file_find_header(file, PT_LOAD);

	return first ? first->p_vaddr : 0;
}

static bool numberings_agree(const struct elf_file *file)
{
	vec_each(segment, &file->segments)
		if (segment->vaddr - image_base(file) != segment->file_offset)
			return false;
	return true;
}

/* False for an address outside the file's code. */
static bool number_address(const struct elf_file *file, enum numbering numbering, uint64_t vaddr, uint64_t *ret)
{
	uint64_t left;

	if (vaddr == ADDRESS_FOREIGN || !elf_file_locate(file, vaddr, ret, &left))
		return false;
	if (numbering == FROM_FIRST_SEGMENT)
		*ret = vaddr - image_base(file);
	return true;
}

/* Returns its length. */
static size_t write_list(struct export *export, const struct export_binary *binary, enum count_kind kind,
			 enum numbering numbering)
{
	CLEANUP(counts_clear) struct counts numbered = { 0 };

	vec_each(count, &binary->profile->kinds[kind]) {
		struct count entry = *count;

		if (number_address(binary->file, numbering, count->from, &entry.from) &&
		    (kind == COUNT_IP || number_address(binary->file, numbering, count->to, &entry.to)))
			vec_push(&numbered, entry);
	}
	export_printf(export, "%zu\n", numbered.count);
	vec_each(count, &numbered) {
		export_printf(export, "%" PRIx64, count->from);
		if (kind != COUNT_IP)
			export_printf(export, "%s%" PRIx64, kind == COUNT_RANGE ? "-" : "->", count->to);
		export_printf(export, ":%" PRIu64 "\n", count->count);
	}
	return numbered.count;
}

/* create_gcov stops reading after three lists, so those for its later versions can follow those for 0.19. */
static void write_lists(struct export *export, const struct export_binary *binary)
{
	const size_t ranges = write_list(export, binary, COUNT_RANGE, FROM_FIRST_SEGMENT);
	const size_t addresses = write_list(export, binary, COUNT_IP, FROM_FIRST_SEGMENT);
	const size_t branches = write_list(export, binary, COUNT_BRANCH, FROM_FIRST_SEGMENT);
	const size_t lines = 3 + ranges + addresses + branches;

	export_note(export, "%zu ranges, %zu sampled addresses and %zu branches", ranges, addresses, branches);
	if (numberings_agree(binary->file))
		return;
	write_list(export, binary, COUNT_RANGE, FILE_OFFSETS);
	write_list(export, binary, COUNT_IP, FILE_OFFSETS);
	write_list(export, binary, COUNT_BRANCH, FILE_OFFSETS);
	export_note(export, "the file has them twice, as create_gcov 0.19 and 0.20.1 or later number this binary's "
			    "addresses differently; the `if` command takes the half for yours");
	export_command(export, "if " IS_OLD_CREATE_GCOV "; then head -n %zu; else tail -n +%zu; fi < %s > %s.txt",
		       lines, lines + 1, export->output, export->output);
}

static int need_lines(const struct export_binary *binary, struct debug_info *info, enum count_kind kind,
		      struct error *err)
{
	CLEANUP(function_heats_clear)
	struct function_heats heats = function_heat_hottest(binary->layout, &binary->profile->kinds[kind], SIZE_MAX);
	bool has_lines = false;
	size_t cu;

	vec_each(heat, &heats) {
		if (!info || !heat->function || !debug_info_find_cu(info, heat->function->vaddr, &cu))
			continue;
		if (heat->count > FUNCTION_SAMPLES_FLOOR)
			return 0;
		has_lines = true;
	}
	if (has_lines)
		return error_set(err, -ENODATA,
				 "no function of %s has more than %d samples, so create_gcov would drop them all; "
				 "sample for longer",
				 binary->path, FUNCTION_SAMPLES_FLOOR);
	return error_set(err, -ENODATA,
			 "the sampled code of %s has no DWARF, which create_gcov needs; install its debug file, or "
			 "build it with -g -gdwarf-4 and sample that",
			 binary->path);
}

static bool has_dwarf_5(const struct debug_info *info)
{
	for (size_t i = 0; i < debug_info_cu_count(info); i++) {
		Dwarf_Half version;

		if (dwarf_cu_info(debug_info_cu(info, i).cu, &version, NULL, NULL, NULL, NULL, NULL, NULL) == 0 &&
		    version >= 5)
			return true;
	}
	return false;
}

/* The word for the file that create_gcov is to read. */
static char *name_file(struct export *export, const struct export_binary *binary)
{
	const bool has_dwarf =
		consumer_has_section(binary, ".debug_info") || consumer_has_section(binary, ".zdebug_info");
	char *word = has_dwarf ? consumer_name_file(export, binary, "create_gcov") : xstrdup("\"$UNSTRIPPED\"");

	if (!has_dwarf)
		export_warn(export,
			    "create_gcov reads no separate debug file: set UNSTRIPPED to the path of this build as "
			    "it was before stripping, which eu-unstrip can put together again");
	consumer_unpack_dwarf(export, has_dwarf ? binary->local : NULL, &word);
	return word;
}

static void advise(struct export *export, const struct export_binary *binary, const struct debug_info *info,
		   enum count_kind kind, const char *file)
{
	if (has_dwarf_5(info))
		export_warn(export,
			    "the binary has DWARF 5, from which create_gcov 0.19 makes an empty profile without "
			    "failing: use a later create_gcov, or build with -gdwarf-4 and sample that");
	if (consumer_is_bolted(binary))
		export_warn(export, "BOLT has moved this binary's code, so its DWARF holds only if llvm-bolt was given "
				    "--update-debug-sections");
	export_command(
		export,
		"create_gcov --binary=%s --profiler=text --profile=%s%s --gcov=%s.afdo --gcov_version=2 --use_lbr=%s",
		file, export->output, numberings_agree(binary->file) ? "" : ".txt", export->output,
		kind == COUNT_RANGE ? "true" : "false");
	export_command(export, "%s %s.afdo", mend_names, export->output);
	export_note(export, "the perl command mends the output of create_gcov 0.19, which crashes GCC 12; for GCC 11 "
			    "or older, leave it out and give --gcov_version=1");
	export_command(export, "%s -O2 -g -gdwarf-4 -fauto-profile=%s.afdo $SOURCES",
		       consumer_build_signs(binary).cxx ? "g++" : "gcc", export->output);
}

static int add_autofdo(struct export *export, const struct export_binary *binary, struct error *err)
{
	CLEANUP(freep) char *file = name_file(export, binary);
	CLEANUP(debug_info_freep) struct debug_info *info = debug_info_open(binary->file);
	const enum count_kind kind = profile_best_kind(binary->profile);
	const struct languages languages = languages_sampled(binary);

	if (languages_check(&languages, false, err) < 0 || need_lines(binary, info, kind, err) < 0)
		return err->code;
	write_lists(export, binary);
	advise(export, binary, info, kind, file);
	return 0;
}

const struct export_format export_format_autofdo = {
	.name = "autofdo",
	.needs_file = true,
	.names_file = true,
	.counts_only = true,
	.density_metric = "blocks",
	.add = add_autofdo,
};
