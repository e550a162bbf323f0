#include "analysis/binary/survey/own_code.h"

#include "analysis/binary/elf/internal.h"
#include "analysis/binary/go/module.h"
#include "analysis/binary/survey/own_code_signs.h"
#include "analysis/binary/survey/stages.h"
#include "common/base/cursor.h"

#define HUGE_PAGE (2 * MIB)
#define GO_MAGIC_BYTES 16
#define GO_SUM_BYTES 32
#define XRAY_ENTRY_BYTES 32
#define XRAY_RELATIVE_VERSION 2
#define SEGMENT_IS_HUGETLB 0x100000 /* the flag that libhugetlbfs's linker scripts set */

enum finding {
	ABSENT,
	BOUNDED,
	UNBOUNDED, /* it is there, but the file does not tell which code it reads */
};

struct search {
	const struct elf_file *file;
	struct signs signs;
	struct own_ranges ranges;
	enum obstacle obstacle; /* these two are of the kind that is looked for */
	enum sign sign;
};

static void search_clear(struct search *search)
{
	signs_clear(&search->signs);
	own_ranges_clear(&search->ranges);
}

static enum finding add_range(struct search *search, uint64_t start, uint64_t end)
{
	if (start > end)
		return UNBOUNDED;
	vec_push(&search->ranges, { start, end, search->obstacle });
	return BOUNDED;
}

/* A program may hold several copies of a module, each between markers of its own. */
static enum finding find_module(struct search *search)
{
	const struct addresses *starts = &search->signs.addresses[search->sign + 1], *ends = starts + 1;

	if (!search->signs.seen[search->sign] && !starts->count && !ends->count)
		return ABSENT;
	if (!starts->count || starts->count != ends->count)
		return UNBOUNDED;
	for (size_t i = 0; i < starts->count; i++)
		if ((i && starts->items[i] < ends->items[i - 1]) ||
		    add_range(search, starts->items[i], ends->items[i]) == UNBOUNDED)
			return UNBOUNDED;
	return BOUNDED;
}

/* GODEBUG can switch the check on in any build, so the build's default does not matter. */
static enum finding find_go_module(struct search *search)
{
	static const uint8_t no_sum[GO_SUM_BYTES];
	CLEANUP(bytes_clear) struct bytes info = { 0 };
	uint64_t offset, left;

	if (!go_read_record(search->file, ".go.fipsinfo", "\xff Go fipsinfo \xff", &info))
		return ABSENT;

	struct cursor c = cursor_over(info.items, info.count);

	cursor_take(&c, GO_MAGIC_BYTES, 1);

	const void *sum = cursor_take(&c, GO_SUM_BYTES, 1);

	cursor_u64(&c); /* its own address */

	const uint64_t start = cursor_u64(&c), end = cursor_u64(&c);

	if (c.bad)
		return UNBOUNDED;
	/* Another linker than Go's leaves no sum, and then the check cannot be used. */
	if (memcmp(sum, no_sum, sizeof(no_sum)) == 0)
		return ABSENT;
	return start && elf_file_locate(search->file, start, &offset, &left) ? add_range(search, start, end)
									     : UNBOUNDED;
}

static uint64_t huge_page_of(uint64_t vaddr)
{
	return vaddr & ~(HUGE_PAGE - 1);
}

/* In a binary that can be loaded anywhere, the bounds of huge pages may fall anywhere too. */
static bool has_fixed_address(const struct search *search)
{
	return search->file->header.e_type == ET_EXEC;
}

static bool is_node(const struct search *search)
{
	return search->signs.seen[SIGN_NODE] || search->signs.seen[SIGN_NODE_START];
}

/* It moves the whole huge pages between a marker in .text and the mover, which has a section to itself. */
static enum finding find_node(struct search *search)
{
	const struct addresses *markers = &search->signs.addresses[SIGN_NODE_START];
	struct elf_section mover, text;

	if (!is_node(search))
		return ABSENT;
	if (!elf_find_section(search->file->elf, ".text", &text))
		return UNBOUNDED;
	if (!elf_find_section(search->file->elf, "lpstub", &mover))
		return search->signs.seen[SIGN_NODE] ? UNBOUNDED : ABSENT;

	const uint64_t start = markers->count ? markers->items[0] : text.header.sh_addr, end = mover.header.sh_addr;

	if (start >= end || !has_fixed_address(search))
		return add_range(search, start, start < end ? end : UINT64_MAX);
	return add_range(search, MIN(huge_page_of(start + HUGE_PAGE - 1), huge_page_of(end)), huge_page_of(end));
}

/* Its caller may name any range. */
static enum finding find_iodlr(struct search *search)
{
	if (search->signs.seen[SIGN_IODLR] || elf_find_section(search->file->elf, ".lpstub", NULL))
		return UNBOUNDED;
	return !is_node(search) && elf_find_section(search->file->elf, "lpstub", NULL) ? UNBOUNDED : ABSENT;
}

/* For the kinds that never tell which code they read. */
static enum finding find_sign(struct search *search)
{
	return search->signs.seen[search->sign] ? UNBOUNDED : ABSENT;
}

/* The library also serves as an allocator. It moves only code that was linked to fit huge pages. */
static enum finding find_hugetlbfs(struct search *search)
{
	vec_each(header, &search->file->program_headers)
		if (search->signs.seen[SIGN_HUGETLBFS] && header->p_type == PT_LOAD && header->p_flags & PF_X &&
		    (header->p_align >= HUGE_PAGE || header->p_flags & SEGMENT_IS_HUGETLB))
			return UNBOUNDED;
	return ABSENT;
}

/* Every huge page that holds some of the hot text. */
static enum finding add_hot_text(struct search *search)
{
	const struct addresses *starts = &search->signs.addresses[SIGN_HOT_START];
	const struct addresses *ends = &search->signs.addresses[SIGN_HOT_END];

	if (!starts->count || !ends->count || starts->items[0] > *vec_last(ends))
		return UNBOUNDED;

	const uint64_t start = starts->items[0], end = *vec_last(ends) + HUGE_PAGE - 1;

	return has_fixed_address(search) ? add_range(search, huge_page_of(start), huge_page_of(end))
					 : add_range(search, start - MIN(start, HUGE_PAGE), end);
}

static enum finding find_hhvm(struct search *search)
{
	return search->signs.seen[SIGN_HHVM] ? add_hot_text(search) : ABSENT;
}

static bool has_text(const struct bytes *bytes, const char *text)
{
	return bytes->count && memmem(bytes->items, bytes->count, text, strlen(text));
}

/* BOLT's note has its command line. An option whose name goes on after "hugify" may move more than the hot text. */
static enum finding find_bolt_hugify(struct search *search)
{
	CLEANUP(bytes_clear) struct bytes note = { 0 };

	elf_file_read_section(search->file, ".note.bolt_info", &note);
	if (has_text(&note, " -hugify-") || has_text(&note, " --hugify-"))
		return UNBOUNDED;
	if (search->signs.seen[SIGN_BOLT_HUGIFY] || has_text(&note, " -hugify") || has_text(&note, " --hugify"))
		return add_hot_text(search);
	return ABSENT;
}

/* The map has an entry for each place that the runtime rewrites. All lie within their functions. */
static enum finding find_xray(struct search *search)
{
	CLEANUP(bytes_clear) struct bytes map = { 0 };
	const GElf_Shdr section = elf_file_read_section(search->file, "xray_instr_map", &map);

	if (!section.sh_size)
		return ABSENT;
	if (!map.count || map.count % XRAY_ENTRY_BYTES)
		return UNBOUNDED;
	for (size_t at = 0; at < map.count; at += XRAY_ENTRY_BYTES) {
		struct cursor c = cursor_over(map.items + at, XRAY_ENTRY_BYTES);
		const uint64_t place = section.sh_addr + at + cursor_u64(&c);

		cursor_u64(&c); /* the function */
		cursor_u16(&c); /* the kind of place, and whether it was asked for */
		if (cursor_u8(&c) != XRAY_RELATIVE_VERSION || add_range(search, place, place + 1) == UNBOUNDED)
			return UNBOUNDED;
	}
	return BOUNDED;
}

#define KEEP_SYMBOLS "keep the symbols that mark that code, or install its debug file"

static const struct kind {
	enum finding (*find)(struct search *search);
	enum obstacle obstacle;
	const char *name;
	const char *bounds; /* what would let the range be told, or NULL */
	const char *without;
	enum sign sign; /* for find_module() and find_sign() */
} kinds[] = {
	{ find_module, OBSTACLE_CHECKED, "the FIPS self-test of BoringSSL or AWS-LC", KEEP_SYMBOLS, "FIPS mode",
	  SIGN_BORINGSSL },
	{ find_module, OBSTACLE_CHECKED, "the FIPS self-test of wolfCrypt", KEEP_SYMBOLS, "FIPS mode", SIGN_WOLFCRYPT },
	/* Its bounds are what two functions return, which need not be their own addresses. */
	{ find_sign, OBSTACLE_CHECKED, "OpenSSL's FIPS Object Module", NULL, "that module", SIGN_OPENSSL_CANISTER },
	{ find_go_module, OBSTACLE_CHECKED, "Go's FIPS 140 module", NULL, "changes to its .go.fipsinfo section" },
	{ find_node, OBSTACLE_COPIED, "Node's --use-largepages", NULL, "support for large pages" },
	{ find_iodlr, OBSTACLE_COPIED, "Intel's iodlr", NULL, "that library" },
	{ find_sign, OBSTACLE_COPIED, "elfremapper", NULL, "that library", SIGN_ELFREMAPPER },
	{ find_hugetlbfs, OBSTACLE_COPIED, "libhugetlbfs", NULL, "--hugetlbfs-align or --hugetlbfs-link" },
	{ find_hhvm, OBSTACLE_COPIED, "HHVM", KEEP_SYMBOLS, "MAP_TEXT_HUGE_PAGES" },
	{ find_bolt_hugify, OBSTACLE_COPIED, "BOLT's -hugify", KEEP_SYMBOLS, "that option" },
	{ find_xray, OBSTACLE_PATCHED, "XRay", NULL, "-fxray-instrument" },
};

static int refuse(const struct kind *kind, const char *other_remedy, struct error *err)
{
	static const char *const harms[OBSTACLES] = {
		[OBSTACLE_CHECKED] = "checks its code in memory, and a probe would fail the check",
		[OBSTACLE_COPIED] = "copies its code to huge pages, where a probe would kill it",
		[OBSTACLE_PATCHED] = "rewrites its code as it runs, and would clash with a probe",
	};

	return error_set(err, -ENOTSUP, "%s %s; %s%swatch a build without %s", kind->name, harms[kind->obstacle],
			 other_remedy ?: "", other_remedy ? ", or " : "", kind->without);
}

/* Returns how many functions lost their probe. */
static size_t exclude_range(struct survey *survey, const struct own_range *range)
{
	const size_t after = vec_upper_bound(&survey->functions, vaddr, range->start);
	size_t lost = 0;

	for (size_t i = after - !!after; i < survey->functions.count && range->start < range->end; i++) {
		struct surveyed_function *function = &survey->functions.items[i];

		if (function->vaddr >= range->end)
			break;
		if (function->obstacle == OBSTACLE_COLD_PART || function->vaddr + function->size <= range->start)
			continue;
		lost += !function->obstacle;
		function->obstacle = (uint8_t)range->obstacle;
	}
	return lost;
}

int own_code_exclude(struct elf_file *file, struct survey *survey, struct own_ranges *ret, struct error *err)
{
	CLEANUP(search_clear) struct search search = { .file = file };
	size_t probeable = 0, done = 0;

	if (signs_read(file, &search.signs, err) < 0)
		return err->code;
	vec_each(function, &survey->functions)
		probeable += !function->obstacle;
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		size_t lost = 0;

		search.obstacle = kind->obstacle;
		search.sign = kind->sign;
		if (kind->find(&search) == UNBOUNDED)
			return refuse(kind, kind->bounds, err);
		while (done < search.ranges.count)
			lost += exclude_range(survey, &search.ranges.items[done++]);
		if (lost && lost == probeable)
			return refuse(kind, NULL, err);
		probeable -= lost;
	}
	survey_choose_starter(file, survey);
	*ret = search.ranges;
	search.ranges = (struct own_ranges){ 0 };
	return 0;
}

bool own_ranges_hold(const struct own_ranges *ranges, uint64_t vaddr)
{
	vec_each(range, ranges)
		if (vaddr >= range->start && vaddr < range->end)
			return true;
	return false;
}
