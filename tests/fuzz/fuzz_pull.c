/* ClickHouse's replies, as profctl hands them to the worker. They include the evidence of format 1. */
#include "tests/fuzz/fuzz.h"
#include "worker/fleet/pull.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(store_freep) struct store *store = NULL;
	struct error err;
	size_t left_out;

	REQUIRE(store_new_staging(&store, &err) == 0);
	store_begin(store, STORE_WRITE);

	int r = pull_read_replies(store, cursor_over(data, size), &left_out, &err);
	REQUIRE(r == 0 || r == -EPROTO);
	store_end(store, NULL);
	return 0;
}
