/*
 * An entry is a dead function that something which stays names, or that nothing names. Each node gets the set of the
 * entries that reach it, and the nodes with one set are one cut. With a single entry, that is all that it dominates.
 */
#include "analysis/coverage/cuts/cuts.h"

#include <inttypes.h>

#include "analysis/coverage/cuts/graph.h"
#include "analysis/coverage/source_path.h"
#include "common/base/map.h"
#include "common/base/text/text.h"

struct entry_set {
	struct cut *cut;	/* or NULL */
	struct entry_set *next; /* with a cut and the same rarest entry */
	struct positions exports;
	uint32_t count, entries[]; /* rising; none are kept of more than CUT_ENTRIES_MAX */
};

struct cut_notes {
	struct entry_set *set;	     /* NULL until an entry reaches it */
	struct entry_set *rarest_in; /* of an entry */
	uint32_t cuts;		     /* of an entry: how many it is in */
	uint32_t seen;
	bool is_entry, is_stale, is_ordered;
};

struct cutting {
	struct cut_graph graph;
	struct cut_notes *notes;
	struct positions order; /* of the nodes that may go: callers first, but for circles */
	struct map sets;	/* by the hash of their entries */
	VEC(struct entry_set *) with_cuts;
	uint32_t visit;
};

static bool may_go(const struct cutting *c, uint32_t node)
{
	return c->graph.nodes[node].fate == NODE_MAY_GO;
}

static const char *text_at(const struct cutting *c, uint32_t offset)
{
	return survey_string(c->graph.coverage->survey, offset);
}

/* A reversed post-order. */
static void order_nodes(struct cutting *c)
{
	const struct cut_graph *graph = &c->graph;
	CLEANUP(freep) uint32_t *done = xcalloc(graph->count + 1, sizeof(*done));
	CLEANUP(positions_clear) struct positions stack = { 0 }, finished = { 0 };

	for (uint32_t root = 0; root < graph->count; root++) {
		for (uint32_t next = root;;) {
			if (may_go(c, next) && !c->notes[next].is_ordered) {
				c->notes[next].is_ordered = true;
				vec_push(&stack, next);
			}
			if (!stack.count)
				break;

			const uint32_t node = *vec_last(&stack), at = graph->first_out[node] + done[node]++;

			if (at < graph->first_out[node + 1])
				next = graph->out.items[at].to;
			else
				vec_push(&finished, stack.items[--stack.count]);
		}
	}
	while (finished.count)
		vec_push(&c->order, finished.items[--finished.count]);
}

static void find_entries(struct cutting *c)
{
	vec_each(node, &c->order) {
		struct cut_notes *notes = &c->notes[*node];

		notes->is_entry = c->graph.first_in[*node] == c->graph.first_in[*node + 1];
		cut_graph_each(edge, &c->graph, in, *node) notes->is_entry |= !may_go(c, edge->from);
	}
}

static int compare_numbers(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static struct entry_set *intern(struct cutting *c, uint32_t *entries, uint32_t count)
{
	const size_t size = count > CUT_ENTRIES_MAX ? 0 : count * sizeof(*entries);

	qsort(entries, size / sizeof(*entries), sizeof(*entries), compare_numbers);
	for (uint64_t key = hash_bytes(entries, size);; key++) {
		struct entry_set *set = map_get(&c->sets, key);

		if (!set) {
			set = xcalloc(1, sizeof(*set) + size);
			set->count = count;
			memcpy(set->entries, entries, size);
			map_put(&c->sets, key, set);
		}
		if (set->count == count && memcmp(set->entries, entries, size) == 0)
			return set;
	}
}

static struct entry_set *gather_set(struct cutting *c, uint32_t node)
{
	uint32_t entries[CUT_ENTRIES_MAX + 1], count = 0;
	struct entry_set *largest = NULL;

	c->visit++;
	if (c->notes[node].is_entry) {
		c->notes[node].seen = c->visit;
		entries[count++] = node;
	}
	cut_graph_each(edge, &c->graph, in, node)
	{
		struct entry_set *set = c->notes[edge->from].set;

		if (!set || set == largest)
			continue;
		if (set->count > CUT_ENTRIES_MAX)
			return set;
		if (!largest || set->count > largest->count)
			largest = set;
		for (uint32_t i = 0; i < set->count && count <= CUT_ENTRIES_MAX; i++) {
			if (c->notes[set->entries[i]].seen != c->visit)
				entries[count++] = set->entries[i];
			c->notes[set->entries[i]].seen = c->visit;
		}
	}
	return !count || (largest && largest->count == count) ? largest : intern(c, entries, count);
}

/* Sets only grow, so a node changes at most CUT_ENTRIES_MAX + 1 times. */
static void settle(struct cutting *c, struct positions *queue)
{
	for (size_t i = 0; i < queue->count; i++) {
		const uint32_t node = queue->items[i];
		struct entry_set *set = gather_set(c, node);

		c->notes[node].is_stale = false;
		if (set == c->notes[node].set)
			continue;
		c->notes[node].set = set;
		cut_graph_each(edge, &c->graph, out, node)
		{
			if (may_go(c, edge->to) && !c->notes[edge->to].is_stale) {
				c->notes[edge->to].is_stale = true;
				vec_push(queue, edge->to);
			}
		}
	}
	queue->count = 0;
}

static void find_sets(struct cutting *c)
{
	CLEANUP(positions_clear) struct positions queue = { 0 };

	vec_each(node, &c->order) {
		c->notes[*node].is_stale = true;
		vec_push(&queue, *node);
	}
	settle(c, &queue);
	/* What is left hangs from circles that nothing names. */
	vec_each(node, &c->order) {
		if (c->notes[*node].set)
			continue;
		c->notes[*node].is_entry = true;
		vec_push(&queue, *node);
		settle(c, &queue);
	}
}

static void fill_cuts(struct cutting *c, struct cuts *cuts)
{
	const struct cut_graph *graph = &c->graph;

	for (uint32_t i = 0; i < graph->count; i++) {
		struct entry_set *set = c->notes[i].set;

		if (!set || set->count > CUT_ENTRIES_MAX)
			continue;
		if (i < graph->verdicts && graph->roles[i] == ROLE_DEAD) {
			const struct verdict *verdict = &graph->coverage->verdicts.items[i];
			const struct surveyed_function *function = verdict->function;

			if (!set->cut) {
				set->cut = xcalloc(1, sizeof(*set->cut));
				vec_push(cuts, set->cut);
				vec_push(&c->with_cuts, set);
			}
			cuts->of[i] = set->cut;
			cuts->bytes = count_add(cuts->bytes, verdict->size);
			set->cut->bytes = count_add(set->cut->bytes, verdict->size);
			if (function->line && function->last_line >= function->line)
				set->cut->lines += function->last_line - function->line + 1;
			vec_push(&set->cut->functions, i);
		} else if (i >= graph->verdicts && set->cut) {
			vec_push(&set->cut->holders, i - graph->verdicts);
		}
		if (set->cut && graph->nodes[i].is_exported)
			vec_push(&set->exports, i);
	}
}

static bool is_subset(const struct entry_set *part, const struct entry_set *whole)
{
	uint32_t found = 0;

	for (uint32_t i = 0; i < whole->count && found < part->count; i++)
		found += whole->entries[i] == part->entries[found];
	return found == part->count;
}

static bool is_error_path(const struct cutting *c, const struct reference *reference)
{
	const struct survey *survey = c->graph.coverage->survey;

	if (!reference || !reference->vaddr)
		return false;

	const uint32_t position = survey_find(survey, reference->vaddr);
	const uint32_t block = block_table_find(&survey->blocks, reference->vaddr);

	return reference->kind == REFERENCE_FATAL_CALL ||
	       (position != SURVEY_NONE && survey->functions.items[position].obstacle == OBSTACLE_COLD_PART) ||
	       (block != BLOCK_NONE && survey->blocks.blocks.items[block].flags & BLOCK_ENDS_IN_ERROR);
}

static void add_sites(const struct cutting *c, const struct entry_set *set)
{
	struct cut *cut = set->cut;
	size_t errors = 0;

	for (uint32_t i = 0; i < set->count; i++) {
		cut_graph_each(edge, &c->graph, in, set->entries[i])
		{
			if (may_go(c, edge->from))
				continue;

			const struct cut_site site = cut_graph_site(&c->graph, edge);

			/* Exports come last, from add_needs(). */
			if (site.kind != CUT_EXPORT)
				vec_push(&cut->sites, site);
			errors += is_error_path(c, edge->reference);
		}
	}
	cut->ends_in_error = errors && errors == cut->sites.count;
}

/* Each set is filed under its rarest entry, so that a search for subsets meets few others. */
static void index_sets(struct cutting *c)
{
	vec_each(set, &c->with_cuts)
		for (uint32_t i = 0; i < (*set)->count; i++)
			c->notes[(*set)->entries[i]].cuts++;
	vec_each(set, &c->with_cuts) {
		struct cut_notes *rarest = &c->notes[(*set)->entries[0]];

		for (uint32_t i = 1; i < (*set)->count; i++)
			if (c->notes[(*set)->entries[i]].cuts < rarest->cuts)
				rarest = &c->notes[(*set)->entries[i]];
		(*set)->next = rarest->rarest_in;
		rarest->rarest_in = *set;
	}
}

static void add_needs(const struct cutting *c, const struct entry_set *set)
{
	for (uint32_t i = 0; i < set->count; i++) {
		for (const struct entry_set *part = c->notes[set->entries[i]].rarest_in; part; part = part->next) {
			if (part->count > set->count || !is_subset(part, set))
				continue;
			if (part != set)
				vec_push(&set->cut->needs, part->cut);
			vec_each(node, &part->exports)
				vec_push(&set->cut->sites, cut_graph_export(&c->graph, *node));
		}
	}
}

/* Neither addresses, lines nor directories go into it, since a rebuild changes those. */
static void name_cut(const struct cutting *c, const struct entry_set *set, struct map *taken)
{
	uint64_t id = 0;

	for (uint32_t i = 0; i < set->count; i++) {
		const struct cut_node *entry = &c->graph.nodes[set->entries[i]];

		id += hash_word(hash_text(text_at(c, entry->name)) +
				3 * hash_text(text_basename(text_at(c, entry->file))));
	}

	/* Namesakes go on from the last of their kind. */
	uint64_t *last = map_get(taken, id);

	if (!last) {
		last = xcalloc(1, sizeof(*last));
		map_put(taken, id, last);
	}
	snprintf(set->cut->id, sizeof(set->cut->id), "%012" PRIx64, hash_word(id + (*last)++) >> 16);
}

/* A file goes with the cut that, with those that it needs, takes all of its functions. */
static void add_files(const struct cutting *c)
{
	const struct cut_graph *graph = &c->graph;
	CLEANUP(map_clear) struct map widest = { 0 }; /* a file's hash to the node with the largest set */

	for (int pass = 0; pass < 2; pass++) {
		for (uint32_t i = 0; i < graph->verdicts; i++) {
			const struct verdict *verdict = &graph->coverage->verdicts.items[i];
			const uint64_t key = hash_text(text_at(c, graph->nodes[i].file));
			const struct cut_notes *notes = &c->notes[i], *other = map_get(&widest, key);
			const bool goes = notes->set && notes->set->cut;

			if (!graph->nodes[i].file || !verdict_has_source(verdict))
				continue;
			if (!pass && goes && (!other || other->set->count < notes->set->count))
				map_put(&widest, key, &c->notes[i]);
			else if (pass && other && !(goes && is_subset(notes->set, other->set)))
				map_remove(&widest, key);
		}
	}
	for (uint32_t i = 0; i < graph->verdicts; i++)
		if (map_get(&widest, hash_text(text_at(c, graph->nodes[i].file))) == &c->notes[i] &&
		    !source_is_of_toolchain(text_at(c, graph->nodes[i].file)))
			vec_push(&c->notes[i].set->cut->files, graph->nodes[i].file);
}

static int compare_functions(const void *left, const void *right, void *verdicts)
{
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(((struct verdict *)verdicts)[b].size, ((struct verdict *)verdicts)[a].size) ?: COMPARE(a, b);
}

static int compare_cuts(const void *left, const void *right)
{
	const struct cut *a = *(struct cut *const *)left, *b = *(struct cut *const *)right;

	return a->ends_in_error - b->ends_in_error ?: COMPARE(b->bytes, a->bytes) ?: strcmp(a->id, b->id);
}

void cuts_find(const struct coverage *coverage, const uint8_t *roles, struct cuts *ret)
{
	*ret = (struct cuts){ .of = xcalloc(coverage->verdicts.count + 1, sizeof(struct cut *)) };
	if (!coverage->survey->references.is_known || !memchr(roles, ROLE_DEAD, coverage->verdicts.count))
		return;

	struct cutting c = { cut_graph_of(coverage, roles) };
	CLEANUP(map_clear) struct map ids = { 0 };

	c.notes = xcalloc(c.graph.count + 1, sizeof(*c.notes));
	order_nodes(&c);
	find_entries(&c);
	find_sets(&c);
	fill_cuts(&c, ret);
	index_sets(&c);
	add_files(&c);
	vec_each(set, &c.with_cuts) {
		struct cut *cut = (*set)->cut;

		add_sites(&c, *set);
		add_needs(&c, *set);
		name_cut(&c, *set, &ids);
		vec_each(site, &cut->sites)
			cut->kind = MAX(cut->kind, site->kind);
		qsort_r(cut->functions.items, cut->functions.count, sizeof(uint32_t), compare_functions,
			coverage->verdicts.items);
	}
	vec_sort(ret, compare_cuts);
	map_each(slot, &ids)
		free(slot->value);
	map_each(slot, &c.sets) {
		positions_clear(&((struct entry_set *)slot->value)->exports);
		free(slot->value);
	}
	map_clear(&c.sets);
	vec_clear(&c.with_cuts);
	positions_clear(&c.order);
	free(c.notes);
	cut_graph_clear(&c.graph);
}

void cuts_clear(struct cuts *cuts)
{
	vec_each(cut, cuts) {
		cut_sites_clear(&(*cut)->sites);
		positions_clear(&(*cut)->functions);
		positions_clear(&(*cut)->holders);
		positions_clear(&(*cut)->files);
		vec_clear(&(*cut)->needs);
		free(*cut);
	}
	vec_clear(cuts);
	free(TAKE(cuts->of));
}
