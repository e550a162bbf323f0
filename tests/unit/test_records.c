/* Stored evidence: what a flush writes, what `--rearm` reaches, and what becomes of format 1. */
#include "store/evidence/rosters.h"
#include "store/schema/evidence_format_1.h"
#include "tests/unit/fake_merge.h"

struct pair {
	struct fake_host host, other;
	char paths[2][32];
};

static int open_pair(void **state)
{
	struct pair *pair = *state = xcalloc(1, sizeof(*pair));

	for (size_t i = 0; i < 2; i++) {
		snprintf(pair->paths[i], sizeof(pair->paths[i]), "/tmp/test_records.XXXXXX");
		close(mkstemp(pair->paths[i]));
		fake_host_open(i ? &pair->other : &pair->host, pair->paths[i]);
	}
	return 0;
}

static int close_pair(void **state)
{
	struct pair *pair = *state;

	fake_host_close(&pair->host);
	fake_host_close(&pair->other);
	unlink(pair->paths[0]);
	unlink(pair->paths[1]);
	free(pair);
	return 0;
}

static struct evidence_key run_of(const struct fake_host *host, int64_t run)
{
	return (struct evidence_key){ fake_binary(host, 1), host->origin_id, EVIDENCE_PROBES, run };
}

static void hit(const struct fake_host *host, int64_t run, uint64_t first, uint64_t count)
{
	struct evidence_key key = run_of(host, run);
	CLEANUP(marks_clear) struct marks marks = { 0 };

	for (uint64_t vaddr = first; vaddr < first + count; vaddr++)
		vec_push(&marks, { vaddr, MARK_PROBE, BOOT_NS, BOOT_NS });
	store_begin(host->store, STORE_WRITE);
	store_add_marks(host->store, &key, &marks);
	fake_commit(host);
}

static struct evidence_list gather(const struct fake_host *host)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	int64_t binary_id = fake_binary(host, 1);
	struct evidence_list list;
	struct error err;

	store_begin(host->store, STORE_READ);
	fake_check(evidence_gather(host->store, binary_id, NULL, layout, &(struct block_table){ 0 }, &list, &err),
		   &err);
	fake_commit(host);
	return list;
}

/* The addresses that ran, as bits. */
static uint64_t ran(const struct fake_host *host)
{
	CLEANUP(evidence_list_clear) struct evidence_list list = gather(host);
	uint64_t bits = 0;

	vec_each(mark, &list.ran)
		bits |= UINT64_C(1) << mark->vaddr;
	return bits;
}

static void rearm(const struct fake_host *host)
{
	int64_t binary_id = fake_binary(host, 1);

	store_begin(host->store, STORE_WRITE);
	store_restart_evidence(host->store, binary_id, host->origin_id, BOOT_NS);
	fake_commit(host);
}

static int whole(const struct fake_host *host)
{
	return snapshot(host, &(struct store_filter){ 0 }, NULL);
}

static void take(const struct fake_host *host, int fd)
{
	store_begin(host->store, STORE_WRITE);
	merge_into(host->store, &fd, 1);
	fake_commit(host);
	close(fd);
}

static void test_a_flush_of_a_few_hits_leaves_the_many_alone(void **state)
{
	const struct fake_host *host = &((struct pair *)*state)->host;

	hit(host, 1, 0, 100000);
	fake_sql(host, "CREATE TEMP TABLE before AS SELECT * FROM mark_batch");
	for (uint64_t i = 0; i < 500; i++)
		hit(host, 1, 100000 + 2 * i, 3);
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM before JOIN mark_batch USING (id, marks)"), 1);
	assert_in_range(fake_sql(host, "SELECT count(*) FROM mark_batch"), 2, 12);

	CLEANUP(evidence_list_clear) struct evidence_list list = gather(host);
	assert_int_equal(list.ran.count, 101001);
}

static void test_a_rearm_reaches_the_fleet_and_old_snapshots_do_not_undo_it(void **state)
{
	struct pair *pair = *state;

	hit(&pair->host, 1, 0, 2);

	int old = whole(&pair->host);
	take(&pair->other, dup(old));
	rearm(&pair->host);
	hit(&pair->host, 2, 4, 1);
	assert_int_equal(ran(&pair->other), 0x3);
	take(&pair->other, whole(&pair->host));
	assert_int_equal(ran(&pair->other), 0x10);
	take(&pair->other, old);
	assert_int_equal(ran(&pair->other), 0x10);
}

static void test_a_clones_rearm_leaves_a_run_that_goes_on_whole(void **state)
{
	struct pair *pair = *state;
	CLEANUP(bytes_clear) struct bytes image = { 0 };

	hit(&pair->host, 1, 0, 1);
	fake_back_up(&pair->host, &image);
	fake_restart(&pair->other, pair->paths[1], &image);
	rearm(&pair->other);
	take(&pair->host, whole(&pair->other));
	hit(&pair->host, 1, 1, 1);
	assert_int_equal(ran(&pair->host), 0x3);
	take(&pair->other, whole(&pair->host));
	assert_int_equal(ran(&pair->other), 0x3);
}

static void test_builds_stay_kin_through_a_rename_and_a_full_list_of_paths(void **state)
{
	const struct fake_host *host = &((struct pair *)*state)->host;
	int64_t old = fake_binary(host, 1), renamed = fake_binary(host, 2), latest = fake_binary(host, 3);

	store_begin(host->store, STORE_WRITE);
	for (int i = 0; i < 2 * MAX_BINARY_PATHS; i++) {
		CLEANUP(freep) char *path = xasprintf("/tmp/%d/app", i);

		store_add_path(host->store, renamed, path);
	}
	store_add_path(host->store, old, "/bin/app");
	store_add_path(host->store, renamed, "/bin/app");
	store_add_path(host->store, renamed, "/bin/server");
	store_add_path(host->store, latest, "/bin/server");

	CLEANUP(related_binaries_clear) struct related_binaries related = store_related_binaries(host->store, latest);
	fake_commit(host);
	assert_int_equal(related.count, 2);
	assert_int_equal(related.items[0].id, old);
	assert_int_equal(related.items[1].id, renamed);
	assert_true(related.items[0].same_path && related.items[1].same_path);
}

#define AT(hours) (BOOT_NS + (hours)*HOUR)

/* Address 1 is armed from the start, 2 from the second hour, and 3 is refused. */
static void put_old_watch(const struct fake_host *host, struct watch_period *periods, size_t count, bool has_copies)
{
	CLEANUP(stored_record_clear) struct stored_record record = { 0 };
	CLEANUP(bytes_clear) struct bytes times = { 0 };
	CLEANUP(map_clear) struct map rosters = { 0 };

	bytes_append_uleb(&times, AT(0) / NS_PER_MS);
	bytes_append_uleb(&times, 2 * HOUR / NS_PER_MS);

	struct format_1_record old = { EVIDENCE_PROBES,
				       (int64_t)count,
				       AT(0),
				       cursor_over("\1\x10\0\1\x10\2\1\x20\1", 9),
				       cursor_over(times.items, times.count),
				       1,
				       { periods, count },
				       has_copies };
	struct evidence_key key = run_of(host, format_1_run(&old));
	store_begin(host->store, STORE_WRITE);
	assert_true(format_1_convert(host->store, &old, &rosters, &record));
	store_unite_record(host->store, &key, &record);
	fake_commit(host);
}

static void test_an_old_watch_keeps_the_time_that_was_proven_and_its_versions_unite(void **state)
{
	struct pair *pair = *state;
	struct watch_period periods[] = {
		{ AT(0), AT(1), WATCH_ARMED, HOUR },
		{ AT(1), AT(2), WATCH_ARMED, HOUR, .starts = 1, .unseen_starts = 1 },
		{ AT(2), AT(3), WATCH_ARMED, HOUR },
	};

	put_old_watch(&pair->host, periods, 3, false);
	periods[2].end_ns = AT(4);
	periods[2].loaded_ns = 2 * HOUR;
	put_old_watch(&pair->other, periods, 3, true);
	fake_sql(&pair->other, "UPDATE origin SET uuid = 'one'");
	fake_sql(&pair->host, "UPDATE origin SET uuid = 'one'");
	take(&pair->other, whole(&pair->host));

	CLEANUP(evidence_list_clear) struct evidence_list list = gather(&pair->other);
	const struct watch_period *found = list.items->periods.items;
	assert_int_equal(list.count, 1);
	assert_int_equal(list.items->periods.count, 4);
	assert_int_equal(found[0].loaded_ns, 0);
	assert_int_equal(found[0].roster->armed.items[0], 0x1);
	assert_int_equal(found[1].state, WATCH_UNSEEN_START);
	assert_int_equal(found[1].loaded_ns, 0);
	assert_int_equal(found[2].loaded_ns, 2 * HOUR);
	assert_int_equal(found[2].roster->armed.items[0], 0x3);
	assert_int_equal(found[2].roster->refused.items[0], 0x4);
	assert_int_equal(found[3].state, WATCH_UNWATCHED_COPY);
	assert_int_equal(found[3].end_ns, AT(4));
}

#define PAIR_TEST(name) cmocka_unit_test_setup_teardown(name, open_pair, close_pair)

int main(void)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(test_a_flush_of_a_few_hits_leaves_the_many_alone),
		PAIR_TEST(test_a_rearm_reaches_the_fleet_and_old_snapshots_do_not_undo_it),
		PAIR_TEST(test_a_clones_rearm_leaves_a_run_that_goes_on_whole),
		PAIR_TEST(test_builds_stay_kin_through_a_rename_and_a_full_list_of_paths),
		PAIR_TEST(test_an_old_watch_keeps_the_time_that_was_proven_and_its_versions_unite),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
