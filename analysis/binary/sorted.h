/* Lookups in sorted vectors, each O(log n). */
#pragma once

#include "common/base/vec.h"

/* The last item whose `field` equals `key`, or NULL. */
#define sorted_find(vec, field, key)                                                                                   \
	({                                                                                                             \
		const size_t after_ = vec_upper_bound(vec, field, key);                                                \
		after_ && (vec)->items[after_ - 1].field == (key) ? &(vec)->items[after_ - 1] : NULL;                  \
	})

/* Among items with a `vaddr` and a `size`: the one that holds the address, or NULL. */
#define sorted_find_holder(vec, address)                                                                               \
	({                                                                                                             \
		const size_t after_ = vec_upper_bound(vec, vaddr, address);                                            \
		__typeof__((vec)->items) last_ = after_ ? &(vec)->items[after_ - 1] : NULL;                            \
		last_ && (address)-last_->vaddr < last_->size ? last_ : NULL;                                          \
	})

/* Sorts a vector of numbers and removes the repeats. */
#define sorted_make_set(vec, compare)                                                                                  \
	do {                                                                                                           \
		size_t kept_ = 0;                                                                                      \
		vec_sort(vec, compare);                                                                                \
		vec_each(each_, vec)                                                                                   \
			if (!kept_ || (vec)->items[kept_ - 1] != *each_)                                               \
				(vec)->items[kept_++] = *each_;                                                        \
		(vec)->count = kept_;                                                                                  \
	} while (0)

DEFINE_VEC(addresses, uint64_t)
DEFINE_VEC(positions, uint32_t)

static inline int address_compare(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}
