/* The text input of AutoFDO's create_gcov: three counted lists, of ranges, IP samples and branches. */
#include <inttypes.h>

#include "analysis/binary/debug_info.h"
#include "analysis/binary/elf_internal.h"
#include "analysis/export/consumer.h"
#include "analysis/function_heat.h"
#include "common/text.h"

/* create_gcov leaves out every function that has no more samples than this. */
#define FUNCTION_SAMPLES_FLOOR 10

/*
 * In a profile's table of names, create_gcov 0.19 gives each length in words. GCC 12 takes it for bytes, and crashes.
 * This rewrites the table if the first name, the empty one, is padded to a word, and so leaves a later one's alone.
 */
static const char mend_names[] = "perl -0777 -i -pe '($h, $n, $r) = unpack \"a20 V a*\"; next if $r !~ /^\\x01\\0{7}/; "
				 "$_ = $h . pack \"V\", $n; while ($n--) { $l = unpack \"V\", substr $r, 0, 4, \"\"; "
				 "$_ .= pack \"V/Z*\", unpack \"Z*\", substr $r, 0, 4 * $l, \"\" } $_ .= $r' --";

/* Addresses count from the first segment, be it code or not. */
static uint64_t image_base(const struct elf_file *file)
{
	vec_each(header, &file->program_headers)
		if (header->p_type == PT_LOAD)
			return header->p_vaddr;
	return 0;
}

static bool is_inside(const struct count *count, enum count_kind kind, uint64_t base)
{
	return count->from != ADDRESS_FOREIGN && count->from >= base &&
	       (kind == COUNT_IP || (count->to != ADDRESS_FOREIGN && count->to >= base));
}

/* Returns its length. */
static size_t write_list(struct export *export, const struct export_binary *binary, enum count_kind kind)
{
	const struct counts *counts = &binary->profile->kinds[kind];
	const uint64_t base = image_base(binary->file);
	size_t length = 0;

	vec_each(count, counts)
		length += is_inside(count, kind, base);
	export_printf(export, "%zu\n", length);
	vec_each(count, counts) {
		if (!is_inside(count, kind, base))
			continue;
		export_printf(export, "%" PRIx64, count->from - base);
		if (kind != COUNT_IP)
			export_printf(export, "%s%" PRIx64, kind == COUNT_RANGE ? "-" : "->", count->to - base);
		export_printf(export, ":%" PRIu64 "\n", count->count);
	}
	return length;
}

static int need_lines(const struct export_binary *binary, struct debug_info *info, enum count_kind kind,
		      struct error *err)
{
	CLEANUP(function_heats_clear)
	struct function_heats heats = function_heat_hottest(binary->layout, &binary->profile->kinds[kind], SIZE_MAX);
	bool has_lines = false;
	size_t unit;

	vec_each(heat, &heats) {
		if (!info || !heat->function || !debug_info_find_unit(info, heat->function->vaddr, &unit))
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
	for (size_t i = 0; i < debug_info_unit_count(info); i++) {
		Dwarf_Half version;

		if (dwarf_cu_info(debug_info_unit(info, i).cu, &version, NULL, NULL, NULL, NULL, NULL, NULL) == 0 &&
		    version >= 5)
			return true;
	}
	return false;
}

/* Ask before libdw reads the file, as it unpacks the sections where they are. */
static bool has_plain_dwarf(const struct export_binary *binary)
{
	struct elf_section dwarf;

	return elf_find_section(binary->file->elf, ".debug_info", &dwarf) &&
	       !(dwarf.header.sh_flags & SHF_COMPRESSED) && consumer_has_section(binary, ".symtab");
}

static void advise(struct export *export, const struct export_binary *binary, const struct debug_info *info,
		   enum count_kind kind, bool usable)
{
	CLEANUP(freep) char *path = text_shell_word(binary->path);

	if (!usable)
		export_warn(
			export,
			"create_gcov neither looks for a debug file nor reads compressed DWARF: set UNSTRIPPED to the "
			"path of the debug file or an unstripped copy, after objcopy --decompress-debug-sections");
	if (has_dwarf_5(info))
		export_warn(export,
			    "the binary has DWARF 5, from which create_gcov 0.19 makes an empty profile without "
			    "failing: use a later create_gcov, or build with -gdwarf-4 and sample that");
	if (consumer_is_bolted(binary))
		export_warn(export, "BOLT has moved this binary's code, so its DWARF holds only if llvm-bolt was given "
				    "--update-debug-sections");
	export_command(
		export,
		"create_gcov --binary=%s --profiler=text --profile=%s --gcov=%s.afdo --gcov_version=2 --use_lbr=%s",
		usable ? path : "\"$UNSTRIPPED\"", export->output, export->output,
		kind == COUNT_RANGE ? "true" : "false");
	export_command(export, "%s %s.afdo", mend_names, export->output);
	export_note(export, "the perl command mends the output of create_gcov 0.19, which crashes GCC 12; for GCC 11 "
			    "or older, leave it out and give --gcov_version=1");
	export_command(export, "%s -O2 -g -gdwarf-4 -fauto-profile=%s.afdo $SOURCES",
		       consumer_build_signs(binary).cxx ? "g++" : "gcc", export->output);
}

static int add_autofdo(struct export *export, const struct export_binary *binary, struct error *err)
{
	const bool usable = has_plain_dwarf(binary);
	CLEANUP(debug_info_freep) struct debug_info *info = debug_info_open(binary->file);
	const enum count_kind kind = profile_best_kind(binary->profile);

	if (need_lines(binary, info, kind, err) < 0)
		return err->code;

	const size_t ranges = write_list(export, binary, COUNT_RANGE);
	const size_t addresses = write_list(export, binary, COUNT_IP);
	const size_t branches = write_list(export, binary, COUNT_BRANCH);

	export_note(export, "%zu ranges, %zu sampled addresses and %zu branches", ranges, addresses, branches);
	advise(export, binary, info, kind, usable);
	return 0;
}

const struct export_format export_format_autofdo = {
	.name = "autofdo", .needs_file = true, .density_metric = "blocks", .add = add_autofdo
};
