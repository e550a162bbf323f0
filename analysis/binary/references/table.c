/* The stored form is the holders and then the references, each list after its length, mostly as steps. */
#include "analysis/binary/references/table.h"

#include "analysis/binary/steps.h"

void reference_table_encode(const struct reference_table *table, struct bytes *out)
{
	struct holder before = { 0 };
	struct reference last = { 0 };

	bytes_append_uleb(out, table->holders.count);
	vec_each(holder, &table->holders) {
		append_step(out, before.name, holder->name);
		append_step(out, before.file, holder->file);
		bytes_append_uleb(out, holder->line);
		bytes_append_uleb(out, holder->kind);
		bytes_append_uleb(out, holder->is_pinned);
		bytes_append_uleb(out, holder->is_exported);
		before = *holder;
	}
	bytes_append_uleb(out, table->count);
	vec_each(reference, table) {
		bytes_append_uleb(out, reference->to - last.to);
		append_step(out, last.from, reference->from);
		append_step(out, last.file, reference->file);
		append_step(out, last.line, reference->line);
		bytes_append_uleb(out, reference->vaddr);
		bytes_append_uleb(out, reference->kind);
		last = *reference;
	}
}

static bool is_end(const struct reference_table *table, size_t functions, uint32_t end)
{
	return end & HOLDER_BIT ? end - HOLDER_BIT < table->holders.count : end < functions;
}

bool reference_table_decode(struct cursor c, size_t functions, size_t strings, struct reference_table *table)
{
	struct holder holder = { 0 };
	struct reference reference = { 0 };

	for (uint32_t left = take_number(&c, UINT32_MAX); left; left--) {
		holder.name = take_step(&c, holder.name);
		holder.file = take_step(&c, holder.file);
		holder.line = take_number(&c, UINT32_MAX);
		holder.kind = (uint8_t)take_number(&c, HOLDER_KINDS - 1);
		holder.is_pinned = take_number(&c, 1);
		holder.is_exported = take_number(&c, 1);
		if (c.bad || holder.name >= strings || holder.file >= strings)
			return false;
		vec_push(&table->holders, holder);
	}
	for (uint32_t left = take_number(&c, UINT32_MAX); left; left--) {
		reference.to += take_number(&c, UINT32_MAX - reference.to);
		reference.from = take_step(&c, reference.from);
		reference.file = take_step(&c, reference.file);
		reference.line = take_step(&c, reference.line);
		reference.vaddr = cursor_uleb(&c);
		reference.kind = (uint8_t)take_number(&c, REFERENCE_KINDS - 1);
		if (c.bad || reference.file >= strings || !is_end(table, functions, reference.from) ||
		    !is_end(table, functions, reference.to))
			return false;
		vec_push(table, reference);
	}
	table->is_known = true;
	return !c.bad && !c.left;
}
