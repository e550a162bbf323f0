/*
 * The places of a build at which evidence is taken, and which of them were watched in some period.
 * Both are stored under a hash of their contents, so all the hosts that watch a build alike share one of each.
 */
#pragma once

#include "common/base/cursor.h"
#include "common/base/vec.h"

/* The values are stored. */
enum site_kind {
	SITE_OLD_ENTRY = 0, /* an entry of format 1, which stayed armed in rosters after its probe was lifted */
	SITE_COUNTER = 1,   /* instrumentation counts its owner's source function, with its inlined copies */
	SITE_BLOCK = 2,	    /* a probe here is hit whenever one basic block of its owner is entered */
	SITE_ENTRY = 3,	    /* a probe here is hit whenever its owner is entered */
	SITE_KINDS,
};

struct site {
	uint64_t vaddr;
	uint64_t owner_vaddr; /* the start of the function that it belongs to; a cold part may lie below that */
	enum site_kind kind;
};

/* By address, each once. */
DEFINE_VEC(sites, struct site)

void sites_encode(const struct sites *sites, struct bytes *out);
/* Appends. False if the bytes are no site table. */
bool sites_decode(struct cursor bytes, struct sites *sites);

/*
 * Two bitmaps over a site table, each of bitmap_bytes(sites->count). A probe is lifted when it is hit, so a roster
 * means something only together with the marks of its record. An armed entry had a probe when its period began, or has
 * a mark from then on. A period that begins at midnight goes on from the one before. A block that has run stays armed.
 */
struct roster {
	const struct sites *sites; /* borrowed */
	struct bytes armed;	   /* running it would have been noticed */
	struct bytes refused;	   /* the kernel would not probe it, or a profile names it ambiguously */
};

/* A site that is no code. A roster has it if it is one of several shares that take turns. */
#define SHARE_SITE ((struct site){ 1, 1, SITE_COUNTER })

static inline bool roster_is_share(const struct roster *roster)
{
	return roster && roster->sites->count && roster->sites->items->vaddr == SHARE_SITE.vaddr;
}

/* With no bit set. */
struct roster roster_over(const struct sites *sites);
void roster_clear(struct roster *roster);

static inline size_t bitmap_bytes(size_t bits)
{
	return (bits + 7) / 8;
}

static inline bool bitmap_get(const struct bytes *bitmap, size_t position)
{
	return bitmap->items[position / 8] >> position % 8 & 1;
}

static inline void bitmap_set(struct bytes *bitmap, size_t position)
{
	bitmap->items[position / 8] |= (uint8_t)(1U << position % 8);
}

static inline void bitmap_unset(struct bytes *bitmap, size_t position)
{
	bitmap->items[position / 8] &= (uint8_t) ~(1U << position % 8);
}
