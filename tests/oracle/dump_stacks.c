/* Prints each stack of a database: its count, end and thread, and "PATH OFFSET" of each frame, innermost first. */
#include <inttypes.h>

#include "store/stacks/read.h"

static void print(struct store *store, int64_t event_id)
{
	CLEANUP(stacks_clear) struct stacks stacks = { 0 };
	CLEANUP(stored_binaries_clear) struct stored_binaries binaries = { 0 };

	store_read_stacks(store, &(struct store_filter){ event_id }, &stacks);
	vec_each(id, &stacks.binary_ids)
		store_read_binary(store, *id, &binaries);
	if (!binaries.items)
		return;
	vec_each(count, &stacks.counts) {
		printf("%" PRIu64 "\t%d\t%s", count->count, count->end, stacks.threads.items[count->thread]);
		for (uint32_t at = count->node; at != STACK_ROOT; at = stacks.nodes.items[at].parent)
			printf("\t%s %" PRIx64, binaries.items[stacks.nodes.items[at].binary].path,
			       stacks.nodes.items[at].offset);
		putchar('\n');
	}
}

int main(int argc, char **argv)
{
	CLEANUP(store_freep) struct store *store = NULL;
	struct error err;

	if (argc != 2 || store_open(argv[1], STORE_WORKER, &store, &err) < 0)
		return 1;
	store_begin(store, STORE_READ);

	CLEANUP(stored_events_clear)
	struct stored_events events = store_read_events(store, &(struct store_filter){ 0 });
	vec_each(event, &events)
		print(store, event->id);
	return store_end(store, &err) < 0;
}
