#include "common/model/traits.h"

#include <inttypes.h>

#include "common/base/text/text.h"

char *traits_format(const struct traits *traits)
{
	char *text = xasprintf("%016" PRIx64 "-", traits->samples);

	for (enum trait trait = 0; trait < TRAITS; trait++)
		text_append(&text, "%08" PRIx32, traits->hashes[trait]);
	return text;
}

bool traits_parse(const char *uuid, struct traits *ret)
{
	if (strlen(uuid) != TRAITS_PREFIX_LENGTH + TRAITS * TRAIT_DIGITS || uuid[TRAITS_PREFIX_LENGTH - 1] != '-')
		return false;
	ret->samples = strtoull(uuid, NULL, 16);
	for (size_t trait = 0; trait < TRAITS; trait++) {
		char digits[TRAIT_DIGITS + 1] = "";

		memcpy(digits, uuid + TRAITS_PREFIX_LENGTH + trait * TRAIT_DIGITS, TRAIT_DIGITS);
		ret->hashes[trait] = (uint32_t)strtoul(digits, NULL, 16);
	}
	return true;
}

static unsigned shown_traits(const struct traits *traits)
{
	unsigned shown = 0;

	for (enum trait trait = 0; trait < TRAIT_STACKS; trait++)
		shown |= traits->hashes[trait] ? 1u << trait : 0;
	return shown;
}

uint64_t traits_rank(const struct traits *traits)
{
	return (uint64_t)shown_traits(traits) << 32 | traits->hashes[TRAIT_STACKS];
}

bool traits_match(const struct traits *a, const struct traits *b)
{
	/* Many recordings share their event or their period. */
	const unsigned telling =
		1u << TRAIT_LEAVES | 1u << TRAIT_PAGE_OFFSETS | 1u << TRAIT_TIMES | 1u << TRAIT_BRANCHES;

	for (enum trait trait = 0; trait < TRAIT_STACKS; trait++)
		if (a->hashes[trait] && b->hashes[trait] && a->hashes[trait] != b->hashes[trait])
			return false;
	return a->samples == b->samples && shown_traits(a) & shown_traits(b) & telling;
}
