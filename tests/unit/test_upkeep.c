#include "collector/live/procfs.h"
#include "daemon/ingest/idle.h"
#include "store/counts/families.h"
#include "store/counts/lines.h"
#include "store/counts/queries/idle_time.h"
#include "store/evidence/evidence.h"
#include "store/evidence/records.h"
#include "store/evidence/sightings.h"
#include "store/merge/absorb.h"
#include "store/retention/space.h"
#include "tests/unit/fake_host.h"
#include "tests/unit/test.h"

#define TEN_SECONDS (10 * NS_PER_SECOND)
#define WINDOWS(host) fake_sql(host, "SELECT count(*) FROM time_window")
#define SAMPLES(host) fake_sql(host, "SELECT count_sum(total) FROM chunk WHERE kind = 0")

static char folder[32];

static int set_up(void **state)
{
	static struct fake_host host;

	strcpy(folder, "/tmp/test_upkeep.XXXXXX");
	if (!mkdtemp(folder))
		return -1;

	CLEANUP(freep) char *path = xasprintf("%s/db", folder);
	fake_host_open(&host, path);
	*state = &host;
	return 0;
}

static int tear_down(void **state)
{
	struct fake_host *host = *state;
	CLEANUP(freep) char *path = xstrdup(store_path(host->store));

	cache_trim(&(struct cache){ host->cache.directory }, 0);
	rmdir(host->cache.directory);
	fake_host_close(host);
	unlink(path);
	return rmdir(folder);
}

/* One sample at each of some addresses. */
static void write_samples(struct fake_host *host, int64_t binary_id, int64_t start_ns, uint64_t addresses)
{
	fake_window(host, start_ns, TEN_SECONDS, 99);

	struct series *series = fake_series(host, binary_id, 0, NO_SUCH_PID, 1, "service");
	for (uint64_t i = 0; i < addresses; i++)
		window_count(host->window, series, COUNT_IP, i, 0, 1, 1);
	fake_flush(host);
}

static int64_t write_random_windows(struct fake_host *host, int64_t now_ns, uint64_t *seed)
{
	static const int64_t pauses[] = { 0, 0, 0, 0, 0, MINUTE, 7 * MINUTE, 3 * HOUR };

	for (int i = 0; i < 40; i++) {
		int64_t length_ns =
			MIN((int64_t)(test_random(seed) % 20000) * NS_PER_MS, NS_PER_DAY - now_ns % NS_PER_DAY);

		fake_window(host, now_ns, length_ns, test_random(seed) % 5 ? 99 : 999);
		window_tally(host->window, test_random(seed) % 2, test_random(seed) % TALLIES, test_random(seed) % 9);
		for (uint64_t n = test_random(seed) % 6; n; n--) {
			bool brief = test_random(seed) % 2;
			struct series *series = fake_series(host, fake_binary(host, test_random(seed) % 3),
							    test_random(seed) % 2, NO_SUCH_PID + (int32_t)n,
							    brief ? fake_ticks(now_ns) : 1, n % 2 ? "odd" : "even");

			for (uint64_t m = test_random(seed) % 30; m; m--) {
				enum count_kind kind = test_random(seed) % COUNT_KINDS;
				uint64_t from = test_random(seed) % 9 - 4, to = test_random(seed) % 3 - 1;
				struct count count = { from, kind == COUNT_RANGE || kind == COUNT_BRANCH ? to : 0,
						       1 + test_random(seed) % 1000 };

				count.mispredicts = kind == COUNT_BRANCH ? test_random(seed) % 2 : 0;
				window_add(host->window, series, kind, &count, test_random(seed) >> 24);
			}
		}
		fake_flush(host);
		now_ns += length_ns + pauses[test_random(seed) % ARRAY_SIZE(pauses)];
	}
	return now_ns;
}

static void describe_selection(struct store *store, const struct store_filter *filter, FILE *out)
{
	CLEANUP(profile_clear) struct profile profile = { 0 };

	store_read_profile(store, filter, &profile);
	fprintf(out, "%.3f s\n", store_read_period(store, filter).seconds);
	for (int kind = 0; kind < COUNT_KINDS; kind++)
		vec_each(entry, &profile.kinds[kind])
			fprintf(out, "%d %jx %jx %ju %ju\n", kind, entry->from, entry->to, entry->count,
				entry->mispredicts);
}

/* All that a roll-up must leave as it is. */
static char *describe(struct store *store)
{
	static const char *const sums[] = {
		"SELECT day, identity, name, frequency_hz, c.kind, samples, sum(total), sum(period) FROM chunk c"
		" JOIN merge_unit u ON u.id = unit_id JOIN time_window w ON w.id = window_id JOIN binary b ON b.id = "
		"binary_id"
		" JOIN event e ON e.id = event_id WHERE day = (start_ns / 2 + end_ns / 2) / 86400000000000 GROUP BY 1, "
		"2, 3, 4, 5",
		"SELECT CAST((since + until) / 2 / 86400 AS INTEGER), event, name, sum(count) FROM losses GROUP BY 1, "
		"2, 3",
	};
	char *text;
	size_t size;
	struct error err;
	FILE *out = open_memstream(&text, &size);

	store_begin(store, STORE_READ);
	for (size_t i = 0; i < ARRAY_SIZE(sums); i++) {
		SQL_ROWS *row = sql_open(store, sums[i]);

		while (sql_next(store, row))
			for (int column = 0; column < sqlite3_column_count(row); column++)
				fprintf(out, "%s|", sql_column_text(row, column));
	}
	describe_selection(store, &(struct store_filter){ 0 }, out);
	for (int i = 0; i < 12; i++) {
		char identity[] = { (char)('0' + i % 3), ':', '0', 0 };

		describe_selection(
			store,
			&(struct store_filter){ .binary_id = store_find_binary(store, identity),
						.event_id = store_find_event(store, i % 2 ? "cycles" : "branches"),
						.comm = i < 6 ? "odd" : NULL },
			out);
	}
	fake_check(store_end(store, &err), &err);
	fclose(out);
	return text;
}

static void absorb(struct store *into, const struct fake_host *host)
{
	struct error err;

	store_begin(host->store, STORE_READ);
	store_begin(into, STORE_WRITE);
	store_absorb(into, host->store, &(struct absorbed){ 0 });
	fake_check(store_end(into, &err), &err);
	fake_commit(host);
}

static void test_roll_ups_change_no_total_here_or_in_a_merged_copy(void **state)
{
	struct fake_host *host = *state;
	CLEANUP(store_freep) struct store *copy = NULL;
	uint64_t seed = 7;
	int64_t now_ns = BOOT_NS;
	struct error err;

	fake_check(store_new_staging(&copy, &err), &err);
	for (int round = 0; round < 12; round++) {
		now_ns = write_random_windows(host, now_ns, &seed);

		CLEANUP(freep) char *before = describe(host->store);
		int64_t windows = WINDOWS(host);

		absorb(copy, host);
		fake_upkeep(host, now_ns);
		absorb(copy, host);

		CLEANUP(freep) char *after = describe(host->store), *merged = describe(copy);
		assert_true(WINDOWS(host) < windows);
		assert_string_equal(before, after);
		assert_string_equal(before, merged);
	}
	fake_upkeep(host, now_ns + 4 * NS_PER_DAY);
	assert_in_range(WINDOWS(host), 1, 2 * ((now_ns - BOOT_NS) / NS_PER_DAY + 1));
}

static bool count_sighting(void *count, const struct sighting *sighting)
{
	return ++*(int *)count;
}

static int sightings(const struct fake_host *host, int64_t binary_id)
{
	int count = 0;

	store_begin(host->store, STORE_READ);

	CLEANUP(sighted_runs_clear) struct sighted_runs runs = store_list_sighted_runs(host->store, binary_id, NULL);
	vec_each(run, &runs)
		store_walk_sightings(host->store, &run->key, count_sighting, &count);
	fake_commit(host);
	return count;
}

static void put_evidence(const struct fake_host *host, int64_t binary_id, enum evidence_source source, int64_t time_ns)
{
	struct mark mark = { 16, MARK_SAMPLE, BOOT_NS, BOOT_NS, 5 };

	store_begin(host->store, STORE_WRITE);
	store_offer_layout(host->store, binary_id, 0, 0, &(struct bytes){ 0 });
	store_unite_record(host->store,
			   &(struct evidence_key){ binary_id, host->origin_id, source, host->store->line.run },
			   &(struct stored_record){ time_ns, .time_ns = time_ns, .marks = { &mark, 1 } });
	fake_commit(host);
}

static void test_counts_become_evidence_once_and_before_they_expire(void **state)
{
	struct fake_host *host = *state;
	int64_t early = fake_binary(host, 1), late = fake_binary(host, 2);

	for (int i = 0; i < 6; i++)
		write_samples(host, i ? late : early, BOOT_NS + i * TEN_SECONDS, 1);
	put_evidence(host, early, EVIDENCE_SAMPLES, BOOT_NS + TEN_SECONDS);
	put_evidence(host, late, EVIDENCE_SAMPLES, BOOT_NS + 3 * TEN_SECONDS);
	fake_upkeep(host, BOOT_NS + NS_PER_DAY);
	assert_int_equal(WINDOWS(host), 4);
	assert_int_equal(sightings(host, early), 0);
	fake_upkeep(host, BOOT_NS + 40 * NS_PER_DAY);
	assert_int_equal(sightings(host, late), 3);

	put_evidence(host, late, EVIDENCE_SAMPLES, BOOT_NS + MINUTE);
	fake_sql(host, "CREATE TEMP TABLE before AS SELECT evidence_id, marks FROM mark_batch");
	fake_upkeep(host, BOOT_NS + 41 * NS_PER_DAY);
	fake_upkeep(host, BOOT_NS + 300 * NS_PER_DAY);
	assert_int_equal(WINDOWS(host) + SAMPLES(host) + fake_sql(host, "SELECT count(*) FROM process"), 0);
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM mark_batch JOIN before USING (evidence_id, marks)"
					" JOIN evidence e ON e.id = evidence_id JOIN layout USING (binary_id)"),
			 2);
}

static void test_days_expire_whole_and_imports_by_when_they_came(void **state)
{
	struct fake_host *host = *state;
	int64_t probed = fake_binary(host, 1);

	put_evidence(host, probed, EVIDENCE_PROBES, BOOT_NS);
	write_samples(host, fake_binary(host, 2), BOOT_NS, 1);
	host->origin_id = fake_sql(host, "INSERT INTO origin (uuid, kind, own, host_id, host_name, label)"
					 " VALUES ('u', 'import', 0, '', '', '') RETURNING id");
	host->ticks = true;
	write_samples(host, fake_binary(host, 3), BOOT_NS - 900 * NS_PER_DAY, 2);
	fake_upkeep(host, BOOT_NS + 10 * NS_PER_DAY);
	fake_upkeep(host, BOOT_NS + 31 * NS_PER_DAY - 1);
	assert_int_equal(SAMPLES(host), 3);
	fake_upkeep(host, BOOT_NS + 31 * NS_PER_DAY);
	assert_int_equal(SAMPLES(host), 2);
	fake_upkeep(host, BOOT_NS + 41 * NS_PER_DAY - 1);
	assert_int_equal(SAMPLES(host), 2);
	fake_upkeep(host, BOOT_NS + 41 * NS_PER_DAY);
	fake_upkeep(host, BOOT_NS + 900 * NS_PER_DAY);
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM origin"), 1);
	assert_int_equal(fake_sql(host, "SELECT sum(id) FROM binary"), probed);
}

static void test_only_short_lived_processes_that_ended_long_ago_are_folded(void **state)
{
	struct fake_host *host = *state;
	int64_t binary = fake_binary(host, 1);
	struct procfs_stat self;

	assert_true(procfs_read_stat(getpid(), &self));

	int64_t now_ns = BOOT_NS + (int64_t)self.start_ticks * NS_PER_TICK;
	fake_window(host, now_ns, TEN_SECONDS, 99);
	for (int32_t i = 0; i < 2000; i++)
		window_count(host->window,
			     fake_series(host, binary, 0, i ? NO_SUCH_PID + i : getpid(), self.start_ticks,
					 i % 2 ? "cc" : "ld"),
			     COUNT_IP, 0, 0, 1, 1);
	fake_flush(host);
	write_samples(host, binary, now_ns + 20 * MINUTE, 1);
	fake_upkeep(host, now_ns + HOUR);
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM process"), 2001);
	fake_upkeep(host, now_ns + 4 * NS_PER_DAY);
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM process"), 4);
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM chunk"), 4);
	assert_int_equal(fake_sql(host, "SELECT samples FROM samples WHERE pid = ?1", sql_int(getpid())), 1);
	assert_int_equal(fake_sql(host, "SELECT samples FROM samples WHERE comm = 'cc'"), 1000);
}

static void test_folded_processes_stay_with_their_long_lived_ancestors(void **state)
{
	struct fake_host *host = *state;
	const int64_t binary = fake_binary(host, 1), now_ns = BOOT_NS + HOUR;
	CLEANUP(row_ids_clear) struct row_ids ids = { 0 };
	struct family family;

	fake_window(host, now_ns, TEN_SECONDS, 99);
	for (int32_t i = 0; i < 30; i++) {
		CLEANUP(process_unrefp) struct process *master = process_new(NO_SUCH_PID + i % 2, 1);
		CLEANUP(process_unrefp) struct process *shell = process_new(NO_SUCH_PID + 100 + i, fake_ticks(now_ns));
		struct series *series = fake_series(host, binary, 0, NO_SUCH_PID + 200 + i, fake_ticks(now_ns), "job");

		process_set_parent(shell, master);
		process_set_parent(series->process, shell);
		window_count(host->window, series, COUNT_IP, 0, 0, 1, 1);
	}
	fake_flush(host);
	fake_upkeep(host, now_ns + HOUR);
	fake_upkeep(host, now_ns + 4 * NS_PER_DAY);
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM process"), 2);
	assert_false(store_find_family(host->store, NO_SUCH_PID + 100, NULL, true, &ids, &family));
	assert_true(store_find_family(host->store, NO_SUCH_PID, NULL, true, &ids, &family));
	assert_int_equal(ids.count, 1);
	assert_int_equal(
		fake_sql(host, "SELECT sum(samples) FROM samples WHERE process_id = ?1", sql_int(ids.items[0])), 15);
}

static void cache_bytes(const struct fake_host *host, size_t size)
{
	CLEANUP(freep) char *zeroes = xcalloc(size, 1);
	CLEANUP(closep) int fd = memory_file(zeroes, size);
	struct error err;

	fake_check(cache_add(&host->cache, "ab:cd", CACHE_BINARY, fd, &err), &err);
}

static void test_the_cap_takes_detail_then_old_counts_then_the_cache_and_evidence_last(void **state)
{
	static const char *const costs[] = { "windows_rolled_up_early", "samples_dropped", "cache_bytes_dropped",
					     "evidence_dropped" };
	struct fake_host *host = *state;
	int64_t binary = fake_binary(host, 1), now_ns = BOOT_NS + 5 * NS_PER_DAY + 5 * MINUTE, written = 0;
	int64_t probed = fake_binary(host, 2), sampled = fake_binary(host, 3);
	size_t reached = 0;

	put_evidence(host, probed, EVIDENCE_PROBES, BOOT_NS);
	put_evidence(host, sampled, EVIDENCE_SAMPLES, BOOT_NS);
	fake_sql(host, "UPDATE layout SET data = zeroblob(500000)");
	cache_bytes(host, 200 * KIB);
	for (int i = 0; i < 11; i++, written += 100000)
		write_samples(host, binary,
			      BOOT_NS + MIN(i, 5) * NS_PER_DAY + i % 5 * TEN_SECONDS + i / 10 * 5 * TEN_SECONDS,
			      100000);
	for (host->config.max_bytes = 8 * MIB; reached < ARRAY_SIZE(costs); host->config.max_bytes -= 100 * KIB) {
		fake_upkeep(host, now_ns);
		assert_true(fake_disk(host, "bytes") <= host->config.max_bytes);
		assert_int_equal(SAMPLES(host) + fake_disk(host, "samples_dropped"), written);
		assert_int_equal(SAMPLES(host), fake_sql(host, "SELECT count_sum(samples) FROM merge_unit"));
		if (reached < 3)
			assert_int_equal(fake_sql(host, "SELECT max(day) FROM merge_unit"), now_ns / NS_PER_DAY);
		reached += fake_disk(host, costs[reached]) > 0;
		for (size_t later = reached; later < ARRAY_SIZE(costs); later++)
			assert_int_equal(fake_disk(host, costs[later]), 0);
	}
	assert_int_equal(fake_sql(host, "SELECT sum(binary_id) FROM evidence"), probed);
}

static void test_the_cap_keeps_the_latest_counts_of_a_day_that_outgrows_it(void **state)
{
	struct fake_host *host = *state;
	int64_t binary = fake_binary(host, 1), now_ns = BOOT_NS;

	host->config.max_bytes = 2 * MIB;
	for (int i = 0; i < 40; i++) {
		write_samples(host, binary, now_ns, 30000);
		now_ns += TEN_SECONDS;
		/* At the day's start, so that nothing is old enough to be rolled up. */
		fake_upkeep(host, BOOT_NS);
		assert_true(fake_disk(host, "bytes") <= host->config.max_bytes);
		assert_int_equal(fake_sql(host, "SELECT max(end_ns) FROM time_window"), now_ns);
		assert_true(WINDOWS(host) >= MIN(i + 1, 10));
	}
	assert_true(fake_disk(host, "samples_dropped") > 0);
}

static void test_the_cap_waits_for_counts_to_become_evidence(void **state)
{
	struct fake_host *host = *state;
	int64_t binary = fake_binary(host, 1);

	put_evidence(host, binary, EVIDENCE_SAMPLES, BOOT_NS);
	write_samples(host, binary, BOOT_NS, 500000);
	host->config.max_bytes = MIB;
	fake_upkeep(host, BOOT_NS + MINUTE);
	assert_int_equal(SAMPLES(host), 500000);
	put_evidence(host, binary, EVIDENCE_SAMPLES, BOOT_NS + TEN_SECONDS);
	fake_upkeep(host, BOOT_NS + MINUTE);
	assert_int_equal(SAMPLES(host), 0);
}

static void test_making_room_drops_no_counts(void **state)
{
	struct fake_host *host = *state;

	for (int i = 0; i < 6; i++)
		write_samples(host, fake_binary(host, 1), BOOT_NS + i * TEN_SECONDS, 10000);
	cache_bytes(host, KIB);
	assert_true(upkeep_make_room(&host->upkeep, fake_time(host, BOOT_NS + 3 * MINUTE)));
	assert_int_equal(WINDOWS(host), 1);
	assert_int_equal(SAMPLES(host), 60000);
	assert_int_equal(fake_disk(host, "cache_bytes"), 0);
	assert_false(upkeep_make_room(&host->upkeep, fake_time(host, BOOT_NS + 3 * MINUTE)));
}

static void test_a_damaged_chunk_stops_nothing_and_an_idle_pass_writes_nothing(void **state)
{
	struct fake_host *host = *state;

	for (int i = 0; i < 6; i++)
		write_samples(host, fake_binary(host, 1), BOOT_NS + i * TEN_SECONDS, 3);
	fake_sql(host, "UPDATE chunk SET data = x'80' WHERE id = 2");
	host->upkeep.deletes = false;
	fake_upkeep(host, BOOT_NS + 99 * NS_PER_DAY);
	assert_int_equal(WINDOWS(host), 6);
	host->upkeep.deletes = true;
	fake_upkeep(host, BOOT_NS + 2 * HOUR);
	assert_int_equal(WINDOWS(host), 1);
	assert_int_equal(SAMPLES(host), 18);

	uint64_t log_bytes = fake_disk(host, "wal_bytes");
	int changes = sqlite3_total_changes(host->store->db);
	fake_upkeep(host, BOOT_NS + 9 * NS_PER_DAY);
	assert_int_equal(fake_disk(host, "wal_bytes"), log_bytes);
	assert_int_equal(sqlite3_total_changes(host->store->db), changes);
}

static bool never_waits(void *context, int64_t waited_ns)
{
	return false;
}

static void *write_in_both_ways(void *store)
{
	intptr_t refused = 0;

	for (enum store_access access = STORE_READ; access <= STORE_WRITE; access++) {
		store_begin(store, access);
		store_add_cost(store, "samples_dropped", 1);
		refused += store_end(store, NULL) == -EPERM;
	}
	return (void *)refused;
}

static void test_only_the_writer_may_write(void **state)
{
	struct fake_host *host = *state;
	pthread_t other;
	void *refused;

	store_set_writer(host->store, pthread_self(), never_waits, NULL);
	assert_int_equal(pthread_create(&other, NULL, write_in_both_ways, host->store), 0);
	pthread_join(other, &refused);
	assert_int_equal((intptr_t)refused, 2);
	assert_int_equal(fake_disk(host, "samples_dropped"), 0);
	assert_null(write_in_both_ways(host->store));
	assert_int_equal(fake_disk(host, "samples_dropped"), 2);
}

static void idle_until(struct fake_host *host, int64_t start_ns, int64_t end_ns)
{
	store_begin(host->store, STORE_WRITE);
	idle_time_store(&(struct idle_time){ start_ns, end_ns, 99 }, host->store,
			&(struct window_source){ host->origin_id, "boot", BOOT_NS, true }, "cycles");
	store_date_arrivals(host->store, fake_time(host, end_ns));
	fake_commit(host);
}

/* Works for ten seconds, and then nothing runs until `next_ns`. */
static void work_once(struct fake_host *host, const char *comm, int64_t born_ns, int64_t at_ns, int64_t next_ns)
{
	fake_window(host, at_ns, TEN_SECONDS, 99);
	window_count(host->window,
		     fake_series(host, fake_binary(host, 0), 0, NO_SUCH_PID, fake_ticks(born_ns) - 1, comm), COUNT_IP,
		     1, 0, 1, 1);
	fake_flush(host);
	idle_until(host, at_ns + TEN_SECONDS, next_ns);
}

static int64_t seconds_of(const struct fake_host *host, struct store_filter filter, enum idle_rule rule)
{
	store_begin(host->store, STORE_READ);

	CLEANUP(window_uses_clear) struct window_uses uses = store_read_window_uses(host->store, &filter);
	store_find_idle_time(host->store, &filter, rule, &uses);

	const double seconds = store_sum_period(host->store, &filter, &uses).seconds;
	fake_commit(host);
	return (int64_t)(seconds + 0.5);
}

static void test_idle_time_counts_while_it_was_sampled_and_through_roll_ups(void **state)
{
	struct fake_host *host = *state;
	const int64_t day_ns = BOOT_NS + NS_PER_DAY;
	const struct store_filter server = { .comm = "server" }, job = { .comm = "job" };
	const struct store_filter third_hour = { .comm = "job",
						 .since_ns = day_ns + 2 * HOUR,
						 .until_ns = day_ns + 3 * HOUR };

	/* For three hours a server works at 20 past, and a new process of a job at 40 past. */
	idle_until(host, day_ns - HOUR, day_ns + 20 * MINUTE);
	for (int64_t at_ns = day_ns + 20 * MINUTE; at_ns < day_ns + 3 * HOUR; at_ns += HOUR) {
		work_once(host, "server", day_ns + 5 * MINUTE, at_ns, at_ns + 20 * MINUTE);
		work_once(host, "job", at_ns + 20 * MINUTE, at_ns + 20 * MINUTE, at_ns + HOUR);
	}
	/* A day later, something else is recorded, and then the server again. */
	store_end_sampling_run(host->store);
	work_once(host, "other", day_ns, day_ns + 30 * HOUR, day_ns + 31 * HOUR);
	store_end_sampling_run(host->store);
	work_once(host, "server", day_ns + 5 * MINUTE, day_ns + 50 * HOUR, day_ns + 50 * HOUR);
	for (int64_t age_ns = 0; age_ns <= 9 * NS_PER_DAY; age_ns += 9 * NS_PER_DAY) {
		assert_int_equal(seconds_of(host, server, IDLE_IN_PERIOD), 195 * 60 + 10);
		assert_int_equal(seconds_of(host, server, IDLE_IN_PROCESSES), 195 * 60 + 10);
		assert_int_equal(seconds_of(host, job, IDLE_IN_PERIOD), 120 * 60 + 10);
		if (age_ns)
			break;
		assert_int_equal(seconds_of(host, job, IDLE_IN_PROCESSES), 30);
		assert_int_equal(seconds_of(host, third_hour, IDLE_IN_PERIOD), 3600);
		fake_upkeep(host, day_ns + 30 * HOUR);
		assert_int_equal(seconds_of(host, third_hour, IDLE_IN_PERIOD), 3600);
		fake_upkeep(host, day_ns + 9 * NS_PER_DAY);
	}
	assert_int_equal(WINDOWS(host), 4);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_roll_ups_change_no_total_here_or_in_a_merged_copy),
		TEST(test_counts_become_evidence_once_and_before_they_expire),
		TEST(test_days_expire_whole_and_imports_by_when_they_came),
		TEST(test_only_short_lived_processes_that_ended_long_ago_are_folded),
		TEST(test_folded_processes_stay_with_their_long_lived_ancestors),
		TEST(test_the_cap_takes_detail_then_old_counts_then_the_cache_and_evidence_last),
		TEST(test_the_cap_keeps_the_latest_counts_of_a_day_that_outgrows_it),
		TEST(test_the_cap_waits_for_counts_to_become_evidence),
		TEST(test_idle_time_counts_while_it_was_sampled_and_through_roll_ups),
		TEST(test_only_the_writer_may_write),
		TEST(test_making_room_drops_no_counts),
		TEST(test_a_damaged_chunk_stops_nothing_and_an_idle_pass_writes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
