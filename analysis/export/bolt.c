/* BOLT's pre-aggregated profile. It holds no names: perf2bolt lays the addresses over its own control-flow graph. */
#include <inttypes.h>

#include "analysis/binary/elf_internal.h"
#include "analysis/binary/instruction.h"
#include "analysis/export/consumer.h"
#include "common/text.h"

#define INSTRUCTION_MAX_BYTES 15

/* How a range was entered. BOLT credits the edge out of a call's block only if it was from outside the function. */
enum origin {
	ORIGIN_INSIDE,
	ORIGIN_RETURN,
	ORIGIN_OUTSIDE,
	ORIGINS,
};

static const char origin_records[ORIGINS] = { 'F', 'r', 'f' };

struct source_reader {
	const struct export_binary *binary;
	struct disassembler *disassembler; /* NULL on a machine that we cannot decode */
	struct bytes code;
};

static bool is_return(struct source_reader *reader, uint64_t vaddr)
{
	const struct elf_file *file = reader->binary->file;
	uint64_t offset, left;

	return reader->disassembler && elf_file_locate(file, vaddr, &offset, &left) && left &&
	       elf_file_read(file, offset, MIN(left, INSTRUCTION_MAX_BYTES), &reader->code) &&
	       disassembler_decode(reader->disassembler, reader->code.items, reader->code.count, vaddr).flow ==
		       FLOW_RETURN;
}

static enum origin origin_of(struct source_reader *reader, const struct count *branch)
{
	const struct function *function = layout_find_function(reader->binary->layout, branch->to);

	if (branch->from == ADDRESS_FOREIGN)
		return ORIGIN_OUTSIDE;
	if (function && branch->from - function->vaddr < function->size)
		return ORIGIN_INSIDE;
	return is_return(reader, branch->from) ? ORIGIN_RETURN : ORIGIN_OUTSIDE;
}

/* Taken branches, with the target as `from` and the origin as `to`. */
static struct counts count_arrivals(const struct export_binary *binary)
{
	struct source_reader reader = { .binary = binary };
	struct counts arrivals = { 0 };
	struct error ignored;

	/* Without one, a return counts as any other way in from outside, which BOLT nearly always treats alike. */
	(void)disassembler_new(binary->file->header.e_machine, &reader.disassembler, &ignored);
	vec_each(branch, &binary->profile->kinds[COUNT_BRANCH])
		if (branch->to != ADDRESS_FOREIGN)
			vec_push(&arrivals,
				 { .from = branch->to, .to = origin_of(&reader, branch), .count = branch->count });
	counts_normalize(&arrivals);
	disassembler_free(reader.disassembler);
	bytes_clear(&reader.code);
	return arrivals;
}

/* The store does not keep which branch led to which range, so a range is shared out as its start was arrived at. */
static void write_range(struct export *export, const struct count *range, const struct counts *arrivals)
{
	uint64_t arrived[ORIGINS] = { 0 }, left = range->count;
	unsigned __int128 total = 0;

	for (size_t i = vec_upper_bound(arrivals, from, range->from); i-- && arrivals->items[i].from == range->from;) {
		arrived[arrivals->items[i].to] = arrivals->items[i].count;
		total += arrivals->items[i].count;
	}
	for (enum origin origin = 0; origin < ORIGINS && left; origin++) {
		uint64_t share =
			total ? (uint64_t)(((unsigned __int128)left * arrived[origin] + total / 2) / total) : left;

		if (share)
			export_printf(export, "%c %" PRIx64 " %" PRIx64 " %" PRIu64 "\n", origin_records[origin],
				      range->from, range->to, share);
		left -= share;
		total -= arrived[origin];
	}
}

static uint64_t zero_if_foreign(uint64_t address)
{
	return address == ADDRESS_FOREIGN ? 0 : address;
}

static void write_branch_records(struct export *export, const struct export_binary *binary)
{
	const struct counts *branches = &binary->profile->kinds[COUNT_BRANCH],
			    *ranges = &binary->profile->kinds[COUNT_RANGE];
	CLEANUP(counts_clear) struct counts arrivals = count_arrivals(binary);

	vec_each(branch, branches)
		export_printf(export, "B %" PRIx64 " %" PRIx64 " %" PRIu64 " %" PRIu64 "\n",
			      zero_if_foreign(branch->from), zero_if_foreign(branch->to), branch->count,
			      branch->mispredicts);
	vec_each(range, ranges)
		write_range(export, range, &arrivals);
	export_note(export, "%zu branches and %zu ranges, from branch records", branches->count, ranges->count);
}

static void write_samples(struct export *export, const struct counts *samples)
{
	vec_each(sample, samples)
		export_printf(export, "S %" PRIx64 " %" PRIu64 "\n", sample->from, sample->count);
	export_note(export, "%" PRIu64 " IP samples at %zu addresses; BOLT will estimate the branches from them",
		    counts_total(samples), samples->count);
}

/* Only GCC names the cold part of a function so. */
static bool has_cold_parts(const struct layout *layout)
{
	vec_each(function, &layout->functions) {
		const char *suffix = strrchr(layout_string(layout, function->name), '.');

		if (suffix && streq(suffix, ".cold"))
			return true;
	}
	return false;
}

static void advise(struct export *export, const struct export_binary *binary, enum count_kind kind)
{
	const bool bolted = consumer_is_bolted(binary), stripped = !consumer_has_section(binary, ".symtab");
	const bool relocations = consumer_has_section(binary, ".rela.text");
	CLEANUP(freep) char *path = text_shell_word(binary->path);
	CLEANUP(freep) char *name = text_shell_word(text_basename(binary->path));
	const char *file = stripped ? "\"$UNSTRIPPED\"" : path;

	if (stripped)
		export_warn(export, "BOLT refuses a stripped binary and reads no debug file: set UNSTRIPPED to the "
				    "path of this build as it was before stripping");
	else if (!relocations && !bolted)
		export_warn(export, "the binary has no relocations, so BOLT cannot move functions and gains less: link "
				    "it with -Wl,--emit-relocs and sample that");
	if (bolted)
		export_warn(export, "the binary is BOLT's own output, and perf2bolt translates its addresses back: set "
				    "ORIGINAL to the path of the binary that BOLT was given");
	else if (has_cold_parts(binary->layout))
		export_warn(export, "the compiler has split functions into hot and cold parts, which BOLT may leave as "
				    "they are: build with GCC's -fno-reorder-blocks-and-partition");
	if (consumer_has_section(binary, ".gopclntab"))
		export_warn(export, "BOLT does not update the tables of Go's runtime, so its output will not run");

	if (stripped || bolted)
		export_note(export, "if that file was linked with -Wl,--emit-relocs, llvm-bolt gains more with "
				    "-reorder-functions=cdsort -split-functions -split-all-cold");
	export_command(export, "perf2bolt %s --pa%s -p %s -o %s.fdata", file, kind == COUNT_IP ? " -ba" : "",
		       export->output, export->output);
	export_command(export, "llvm-bolt %s -o ./%s.bolted -data %s.fdata -reorder-blocks=ext-tsp%s --enable-bat",
		       bolted ? "\"$ORIGINAL\"" : file, name, export->output,
		       relocations && !bolted ? " -reorder-functions=cdsort -split-functions -split-all-cold" : "");
}

static int add_bolt(struct export *export, const struct export_binary *binary, struct error *err)
{
	const enum count_kind kind = profile_best_kind(binary->profile);

	if (consumer_is_bolted(binary) && !consumer_has_section(binary, ".note.bolt_bat"))
		return error_set(err, -ENODATA,
				 "%s is BOLT's output and has no table that leads back to the original's addresses; "
				 "sample the original, or run llvm-bolt with --enable-bat",
				 binary->path);
	/* A stripped binary's addresses are as good as any to BOLT, which will be given the names. */
	if ((consumer_has_section(binary, ".symtab") || !binary->profile->kinds[kind].count) &&
	    consumer_need_functions(binary, kind, "BOLT", err) < 0)
		return err->code;
	if (kind == COUNT_RANGE)
		write_branch_records(export, binary);
	else
		write_samples(export, &binary->profile->kinds[COUNT_IP]);
	advise(export, binary, kind);
	return 0;
}

const struct export_format export_format_bolt = {
	.name = "bolt", .needs_file = true, .density_metric = "bolt", .add = add_bolt
};
