/* A stored site is, in ULEB128, the distance from the site before, its kind, and its distance from its owner. */
#include "common/model/roster.h"

void sites_encode(const struct sites *sites, struct bytes *out)
{
	uint64_t vaddr = 0;

	vec_each(site, sites) {
		bytes_append_uleb(out, site->vaddr - vaddr);
		bytes_append_uleb(out, site->kind);
		bytes_append_uleb(out, site->vaddr - site->owner_vaddr);
		vaddr = site->vaddr;
	}
}

bool sites_decode(struct cursor bytes, struct sites *sites)
{
	uint64_t vaddr = 0;

	for (bool first = true; bytes.left; first = false) {
		uint64_t step = cursor_uleb(&bytes), kind = cursor_uleb(&bytes), offset = cursor_uleb(&bytes);

		if (bytes.bad || (!step && !first) || __builtin_add_overflow(vaddr, step, &vaddr) ||
		    kind >= SITE_KINDS || (offset > vaddr && kind != SITE_BLOCK))
			return false;
		vec_push(sites, { vaddr, vaddr - offset, (enum site_kind)kind });
	}
	return true;
}

static struct bytes empty_bitmap(size_t bits)
{
	size_t size = bitmap_bytes(bits);

	return (struct bytes){ xcalloc(size + 1, 1), size, size + 1 };
}

struct roster roster_over(const struct sites *sites)
{
	return (struct roster){ sites, empty_bitmap(sites->count), empty_bitmap(sites->count) };
}

void roster_clear(struct roster *roster)
{
	bytes_clear(&roster->armed);
	bytes_clear(&roster->refused);
	roster->sites = NULL;
}
