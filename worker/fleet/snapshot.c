/* Writes part of the database, as it is at one moment, to a file of the client's. */
#include <sys/stat.h>

#include "common/base/seal.h"
#include "store/catalog.h"
#include "worker/files.h"
#include "worker/fleet/merge.h"
#include "worker/select/selector.h"

/* A name chooses all the binaries that it fits, unlike in a report. Without a name, `binaries` stays empty. */
static int choose(struct query *query, struct store_filter *filter, struct row_ids *binaries, struct error *err)
{
	CLEANUP(selector_clear) struct selector selector = { 0 };

	if (selector_parse(query, &selector, err) < 0)
		return err->code;
	if (selector.binary) {
		CLEANUP(binary_matches_clear)
		struct binary_matches matches = store_match_binaries(query->store, selector.binary);

		vec_each(match, &matches)
			vec_push(binaries, match->id);
	}
	if (binaries->count)
		selector.binary = NULL;
	if (selector_resolve(query, &selector, filter, err) < 0)
		return err->code;
	if (filter->binary_id)
		vec_push(binaries, filter->binary_id);
	return 0;
}

static int write_snapshot(struct query *query, const struct store_filter *filter, const struct row_ids *binaries,
			  int fd, json_t *result, struct error *err)
{
	CLEANUP(store_freep) struct store *snapshot = NULL;

	if (store_create_in(fd, "for the snapshot", &snapshot, err) < 0)
		return err->code;
	store_begin(snapshot, STORE_WRITE);
	merge_with_evidence(snapshot, query->store, filter, binaries, &(struct absorbed){ 0 });

	const struct store_contents contents = store_count_contents(snapshot);
	json_put(result, "hosts", json_integer(contents.hosts));
	json_put(result, "binaries", json_integer(contents.binaries));
	json_put(result, "samples", json_integer(contents.samples));
	if (store_end(snapshot, err) < 0)
		return err->code;

	int r = seal_append(fd);
	if (r < 0)
		return error_set(err, r, "cannot finish the snapshot: %m");
	json_put(result, "bytes", json_integer(lseek(fd, 0, SEEK_END)));
	if (!contents.binaries)
		query_warn(query, "the snapshot is empty: nothing was sampled or watched under that selector");
	return 0;
}

int run_snapshot(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(row_ids_clear) struct row_ids binaries = { 0 };
	struct store_filter filter;
	struct stat status;

	if (store_is_summed(query->store))
		return error_set(
			err, -EMEDIUMTYPE,
			"this database holds a server's sums, which a merge would count twice; copy the file instead");
	if (choose(query, &filter, &binaries, err) < 0)
		return err->code;

	CLEANUP(offer_clear) struct offer offer = files_ask(&query->client, json_pack("{ss}", "want", "output"));
	if (!offer.fds.count || fstat(offer.fds.items[0], &status) < 0 || !S_ISREG(status.st_mode) || status.st_size)
		return error_set(err, -EUSAGE,
				 "snapshot writes to an empty file that the client provides; use profctl");
	return write_snapshot(query, &filter, binaries.count ? &binaries : NULL, offer.fds.items[0], result, err);
}
