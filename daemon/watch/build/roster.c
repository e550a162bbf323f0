/* Which sites the armed files of a build watch between them. */
#include "common/base/compare.h"
#include "daemon/watch/build/internal.h"
#include "daemon/watch/build/watched_build.h"

/* The state of one file's probe at one address. */
struct standing {
	struct site site;
	bool refused, is_in_share;
};

DEFINE_COMPARE_2(compare_standings, struct standing, site.vaddr, refused)

DEFINE_VEC(standings, struct standing)

/* Returns the number of files. */
static size_t list_standings(const struct watched_build *build, struct standings *standings)
{
	size_t files = 0;

	vec_each(file, &build->files) {
		if (!(*file)->set)
			continue;

		const struct probe_places *set_sites = probe_set_sites((*file)->set);
		size_t position = 0;
		files++;
		vec_each(probe, &(*file)->plan.probes) {
			const bool is_set = position < set_sites->count &&
					    set_sites->items[position].file_offset == probe->place.file_offset;

			vec_push(standings, { { probe->place.entry_vaddr, probe->owner_vaddr,
						probe->is_block ? SITE_BLOCK : SITE_ENTRY },
					      is_set && probe_set_state((*file)->set, position, NULL) == PROBE_REFUSED,
					      share_holds((*file)->share, probe) });
			position += is_set;
		}
	}
	if (build->shares.count > 1)
		vec_push(standings, { SHARE_SITE });
	vec_sort(standings, compare_standings);
	return files;
}

bool build_sees_blocks(const struct watched_build *build)
{
	bool any = false;

	vec_each(file, &build->files) {
		if ((*file)->set && (!(*file)->plan.lines || presence_count_without_blocks((*file)->presence)))
			return false;
		any |= (*file)->set != NULL;
	}
	return any;
}

/* A site counts as armed only if it is so in every file. One that needs no probe counts too. */
void build_set_roster(struct watched_build *build)
{
	CLEANUP(standings_clear) struct standings standings = { 0 };
	const size_t files = list_standings(build, &standings);
	struct sites *sites = xcalloc(1, sizeof(*sites));

	vec_each(standing, &standings)
		if (!sites->count || vec_last(sites)->vaddr != standing->site.vaddr)
			vec_push(sites, standing->site);

	struct roster roster = roster_over(sites);
	memset(build->refused, 0, sizeof(build->refused));
	build->blocks_count = build_sees_blocks(build);
	for (size_t position = 0, first = 0, end = 1; first < standings.count; position++, first = end++) {
		const enum site_kind kind = sites->items[position].kind;
		size_t watching = standings.items[first].is_in_share;

		while (end < standings.count && standings.items[end].site.vaddr == standings.items[first].site.vaddr)
			watching += standings.items[end++].is_in_share;
		build->refused[kind] += standings.items[end - 1].refused;
		if (standings.items[end - 1].refused)
			bitmap_set(&roster.refused, position);
		else if (watching >= files && (kind == SITE_ENTRY || build->blocks_count))
			bitmap_set(&roster.armed, position);
	}
	ledger_set_roster(build->ledger, &roster);
	/* Probes that are still lost are entered again for the new roster. */
	vec_each(file, &build->files)
		(*file)->collected.checks = 0;
}
