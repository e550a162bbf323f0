/*
 * A database from another host, without a seal to give damage away. Mutation would never find a valid file, so the
 * input is a list of changes to one: two bytes say where, and a third what to put there.
 */
#include "analysis/binary/layout.h"
#include "store/sql.h"
#include "tests/fuzz/fuzz.h"
#include "worker/fleet/merge.h"

static const char rows[] =
	"INSERT INTO origin (uuid, kind, own, host_id, host_name, label) VALUES ('u', 'live', 1, 'id', 'name', ''),"
	" ('v', 'import', 0, 'h', 'h', 'perf.data');"
	"INSERT INTO event VALUES (1, 'cycles');"
	"INSERT INTO binary (identity, kind, build_id, code_hash, path) VALUES ('ab:cd', 'file', 'ab', 'cd', '/app'),"
	" ('recorded:ab', 'file', 'ab', NULL, '/app');"
	"INSERT INTO binary_path VALUES (1, '/app'), (2, '/app');"
	"INSERT INTO process (origin_id, boot_id, pid, start_ticks, comm, executable_id) VALUES (1, 'b', 7, 8, 'app', "
	"1);"
	"INSERT INTO time_window VALUES (1, 1, 1000000, 9000000, 99, 0, NULL), (2, 2, 1000000, 9000000, 99, 0, NULL);"
	"INSERT INTO merge_unit VALUES (1, 1, 1, 1, 0, 3, 5, 7, 1, 9, 0, NULL), (2, 2, 2, 1, 0, 1, 4, 0, 0, 0, 0, "
	"NULL);"
	"INSERT INTO chunk VALUES (1, 1, 1, 1, 0, 5, 50, x'0102', x'02020403'), (2, 1, 1, 1, 2, 3, 30, NULL, "
	"x'02040301'),"
	" (3, 2, 2, 1, 0, 4, 40, NULL, x'0604');"
	"INSERT INTO binary (identity, kind, build_id, path) VALUES ('[stacks]', 'unmapped', '', '[stacks]');"
	"INSERT INTO merge_unit VALUES (3, 1, 3, 1, 0, 3, 0, 7, 1, 9, 0, NULL);"
	"INSERT INTO chunk VALUES (4, 3, 1, 1, 17, 3, 30, NULL, x'818080808002020101'), (5, 1, 1, 1, 16, 1, 1, NULL, "
	"x'0401');"
	"INSERT INTO stack_page VALUES (3, 0, x'000108010204010102');"
	"INSERT INTO stack_binary VALUES (3, 1, 1), (3, 2, 2);"
	"INSERT INTO stack_thread VALUES (3, 1, 'main');"
	"INSERT INTO tally VALUES (1, 1, 'lost', 2);"
	"INSERT INTO site_table VALUES (1, 'sites', x'020000040202');"
	"INSERT INTO roster VALUES (1, 'hash', 1, x'01', x'02');"
	"INSERT INTO evidence VALUES (1, 1, 1, 1, 5, 9000000, 0, 1000000), (2, 1, 1, 1, 6, 0, 3, 0);"
	"INSERT INTO mark_batch VALUES (1, 1, x'0204040100'), (2, 1, x'0640040100');"
	"INSERT INTO watch_period VALUES (1, 0, 9000000, 1, 1000000, 9000000, 0, 8000000, 1, 0);"
	"INSERT INTO lost_evidence VALUES (1, 'app', 'ef:01', 1, 7, 2, 3000000);"
	"INSERT INTO unwatched_copy VALUES (1, '/copy');";

static struct store *begin_file(int fd)
{
	struct store *store;
	struct error err;

	REQUIRE(store_create_in(fd, "fuzzed", &store, &err) == 0);
	store_begin(store, STORE_WRITE);
	return store;
}

static void make_original(struct bytes *file)
{
	CLEANUP(closep) int fd = memory_file(NULL, 0);
	CLEANUP(store_freep) struct store *store = begin_file(fd);
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };

	vec_push(&layout->functions, { 2, 8, layout_add_string(layout, "main") });
	layout_encode(layout, &encoded);
	sql_script(store, rows);
	sql_run(store, "INSERT INTO layout VALUES (1, 3, 0, ?1)", sql_blob(encoded.items, encoded.count));
	REQUIRE(store_end(store, NULL) == 0 && pread_file(fd, GIB, file) == 0);
}

/* Returns whether the file was taken; `result` then holds what it became. */
static bool merge_file(int fd, int result)
{
	CLEANUP(store_freep) struct store *store = begin_file(result);
	CLEANUP(closep) int scratch_fd = memory_file(NULL, 0);
	struct merging merging = { store, .scratch_fd = scratch_fd };
	struct error err;
	int r = merging_add_file(&merging, fd, "it", &err);

	map_clear(&merging.sound_blobs);
	return store_end(store, NULL) == 0 && r == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct bytes original;
	static VEC(size_t) places; /* the bytes that are in use, but for the text of the schema */

	if (!original.count) {
		make_original(&original);
		for (size_t at = 1; at < original.count; at++)
			if ((original.items[at] || original.items[at - 1]) &&
			    (at < 256 || !memmem(original.items + at / 4096 * 4096, 4096, "CREATE ", 7)))
				vec_push(&places, at);
	}

	CLEANUP(closep) int fd = fuzz_file(original.items, original.count);
	CLEANUP(closep) int once = memory_file(NULL, 0), twice = memory_file(NULL, 0);
	for (size_t i = 0; i + 3 <= size; i += 3)
		REQUIRE(pwrite(fd, data + i + 2, 1,
			       (off_t)places.items[(size_t)(data[i] << 8 | data[i + 1]) % places.count]) == 1);
	/* What was let in must never make the target a file that is refused. */
	if (merge_file(fd, once))
		REQUIRE(merge_file(once, twice));
	else
		REQUIRE(size >= 3);
	return 0;
}
