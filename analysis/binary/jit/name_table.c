#include "analysis/binary/jit/name_table.h"

#include <inttypes.h>

#define SLOTS (2 * (size_t)JIT_NAME_SLOTS)
#define MAX_STRING_BYTES (4 * MIB)

int name_table_init(struct name_table *table, const struct bytes *stored, struct error *err)
{
	*table = (struct name_table){ .names = xcalloc(SLOTS, sizeof(*table->names)), .stored_bytes = stored->count };
	if (!stored->count)
		table->layout = layout_new();
	else if (layout_decode(stored->items, stored->count, &table->layout, err) < 0)
		return err->code;
	vec_each(function, &table->layout->functions) {
		if (function->vaddr < SLOTS)
			table->names[function->vaddr] = function->name;
		if (function->vaddr >= JIT_NAME_SLOTS)
			continue;
		table->used = (uint32_t)function->vaddr;
		map_put(&table->slots, hash_text(layout_string(table->layout, function->name)),
			&table->names[table->used]);
	}
	return 0;
}

void name_table_clear(struct name_table *table)
{
	layout_free(TAKE(table->layout));
	free(TAKE(table->names));
	map_clear(&table->slots);
}

uint32_t name_table_slot(struct name_table *table, const char *name)
{
	const uint32_t *known = map_get(&table->slots, hash_text(name));

	if (known && streq(layout_string(table->layout, *known), name))
		return (uint32_t)(known - table->names);
	if (!*name)
		return 0;
	if (table->used + 1 >= JIT_NAME_SLOTS || table->layout->strings.count >= MAX_STRING_BYTES) {
		table->full = true;
		return 0;
	}
	table->names[++table->used] = layout_add_string(table->layout, name);
	map_put(&table->slots, hash_text(name), &table->names[table->used]);
	table->changed = true;
	return table->used;
}

uint32_t name_table_late_slot(struct name_table *table)
{
	if (table->late_slots < JIT_NAME_SLOTS)
		return JIT_NAME_SLOTS + (uint32_t)table->late_slots++;
	table->full = true;
	return 0;
}

void name_table_set_late(struct name_table *table, uint32_t late_slot, uint32_t name_slot)
{
	table->changed |= table->names[late_slot] != table->names[name_slot];
	table->names[late_slot] = table->names[name_slot];
}

void name_table_encode(struct name_table *table, struct bytes *out)
{
	table->layout->functions.count = 0;
	for (size_t slot = 1; slot < SLOTS; slot++)
		if (table->names[slot])
			vec_push(&table->layout->functions, { slot, 1, table->names[slot] });
	layout_encode(table->layout, out);

	/* Of two copies of a layout, a merge keeps the longer. So a later one that compresses better is padded. */
	while (out->count <= table->stored_bytes) {
		for (size_t added = out->count; added <= table->stored_bytes; added += sizeof(uint64_t)) {
			CLEANUP(freep) char *padding = xasprintf("%" PRIx64, hash_word(table->layout->strings.count));

			layout_add_string(table->layout, padding);
		}
		out->count = 0;
		layout_encode(table->layout, out);
	}
}

void name_table_fold(const struct layout *layout, struct counts *samples)
{
	CLEANUP(map_clear) struct map by_name = { 0 };

	vec_each(function, &layout->functions)
		if (function->vaddr < JIT_NAME_SLOTS)
			map_put(&by_name, function->name, function);
	vec_each(sample, samples) {
		const struct function *function = layout_find_function(layout, sample->from);

		function = function ? map_get(&by_name, function->name) : NULL;
		sample->from = function ? function->vaddr : 0;
	}
	counts_normalize(samples);
}
