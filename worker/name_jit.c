/*
 * The daemon's own request to name the JIT samples of one program. It brings two descriptors: the program's stored
 * names, and one for the new ones. The daemon then offers the processes one by one.
 */
#include "analysis/binary/jit/naming.h"
#include "worker/files.h"

enum {
	LOG_FD,
	PROGRESS_FD,
	ROUND_FD,
	PROCESS_FDS
};

/* The answer replaces the question in the round's file. */
static int name_process(const int fds[PROCESS_FDS], struct name_table *table, uint64_t *budget)
{
	CLEANUP(jit_progress_clear) struct jit_progress progress = { 0 };
	CLEANUP(bytes_clear) struct bytes data = { 0 };
	int r = pread_file(fds[ROUND_FD], GIB, &data) ?: jit_progress_load(&progress, fds[PROGRESS_FD]);

	if (r < 0)
		return r;

	struct jit_round *round = (void *)data.items;
	const struct jit_growths growths = { (void *)(round + 1), round->growths };
	struct jit_samples samples = { (void *)(growths.items + growths.count), round->samples };
	CLEANUP(code_log_clear) struct code_log log = { fds[LOG_FD], round, &growths, .budget = budget };

	jit_name_samples(&progress, &log, table, &samples);
	round->waiting = progress.late.count;
	return jit_progress_save(&progress, fds[PROGRESS_FD]) ?: write_all(fds[ROUND_FD], data.items, data.count);
}

int run_name_jit(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes stored = { 0 }, encoded = { 0 };
	CLEANUP(name_table_clear) struct name_table table = { 0 };
	uint64_t budget = JIT_READ_BUDGET;
	int r = 0;

	if (query->files.count != 2 || pread_file(query->files.items[0], GIB, &stored) < 0)
		return error_set(err, -EUSAGE, "name_jit takes two descriptors");
	if (name_table_init(&table, &stored, err) < 0)
		return err->code;
	table.late_slots = json_get_count(query->params, "late_slots");
	while (r == 0) {
		CLEANUP(offer_clear) struct offer offer = files_ask(query->channel, json_pack("{ss}", "want", "jit"));

		if (offer.fds.count != PROCESS_FDS)
			break;
		r = name_process(offer.fds.items, &table, &budget);
	}
	if (table.changed || !stored.count)
		name_table_encode(&table, &encoded);
	json_put(result, "late_slots", json_count(table.late_slots));
	json_put(result, "full", json_boolean(table.full));
	r = r ?: write_all(query->files.items[1], encoded.items, encoded.count);
	return r < 0 ? error_set(err, r, "cannot hand over the names: %m") : 0;
}
