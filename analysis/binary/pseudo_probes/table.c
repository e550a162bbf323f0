#include "analysis/binary/pseudo_probes/table.h"

void pseudo_probes_clear(struct pseudo_probes *table)
{
	vec_each(function, &table->functions)
		free(function->name);
	vec_clear(&table->functions);
	vec_clear(&table->bodies);
	vec_clear(&table->probes);
	vec_clear(&table->placed);
	vec_clear(&table->starts);
}

static struct probe_addresses between(const struct probe_addresses *all, uint64_t first, uint64_t last)
{
	const size_t start = first ? vec_upper_bound(all, vaddr, first - 1) : 0;
	const size_t count = vec_upper_bound(all, vaddr, last) - start;

	return (struct probe_addresses){ count ? all->items + start : NULL, count };
}

struct probe_addresses pseudo_probes_at(const struct pseudo_probes *table, uint64_t vaddr)
{
	return between(&table->placed, vaddr, vaddr);
}

const struct probed_function *pseudo_probes_owner(const struct pseudo_probes *table, const struct layout *layout,
						  const struct function *function)
{
	const struct probe_addresses starts =
		between(&table->starts, function->vaddr, function->vaddr + function->size - 1);
	const struct probed_function *owner = NULL;

	/* Inlined code that lost its callers is listed as a function that starts here too. */
	vec_each(start, &starts) {
		const struct probed_function *listed = table->bodies.items[start->position].function;

		if (start->is_named)
			return listed;
		if (!owner || starts_with(layout_string(layout, function->name), listed->name))
			owner = listed;
	}
	return owner;
}
