/*
 * The migration of an evidence record of format 1. The input is its source, then its roster, arming times and marks,
 * each after a byte with its size, and then its periods.
 */
#include "store/sql.h"
#include "store/store.h"
#include "tests/fuzz/fuzz.h"

static struct sql_value take_blob(struct cursor *input)
{
	const size_t size = cursor_u8(input);
	const void *data = cursor_take(input, size, 1);

	return sql_blob(data, data ? size : 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(store_freep) struct store *store = NULL;
	struct cursor input = cursor_over(data, size);
	const uint8_t source = cursor_u8(&input);
	const struct sql_value roster = take_blob(&input), times = take_blob(&input), marks = take_blob(&input);
	struct error err;

	REQUIRE(store_new_in_memory(1, &store, &err) == 0);
	sql_script(store, "INSERT INTO origin VALUES (1, 'u', 'live', 1, 'id', 'name', '', 0, 1);"
			  "INSERT INTO binary VALUES (1, 'ab:cd', 'file', 'ab', 'cd', '/app', NULL, 0)");
	sql_run(store, "INSERT INTO roster VALUES (1, 'hash', ?1)", roster);
	sql_run(store, "INSERT INTO evidence VALUES (1, 1, 1, ?1, 3, 1000000, 1, ?2, ?3)", sql_int(source), times,
		marks);
	while (input.left && !input.bad) {
		struct sql_value period[7] = { 0 };

		for (size_t i = 0; i < 6; i++)
			period[i] = sql_uint(cursor_uleb(&input));
		sql_run_with(store, "INSERT OR IGNORE INTO watch_period VALUES (1, ?1, ?2, ?3, ?4, ?5, ?6)", period);
	}
	/* A damaged record counts as lost, and never keeps the database from opening. */
	REQUIRE(schema_prepare(store, schema_version(), &err) == 0);
	return 0;
}
