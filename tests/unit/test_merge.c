/* Merging as an algebra, over snapshots of made-up hosts taken at any point of their lives. */
#include "analysis/binary/survey/stages.h"
#include "store/evidence/surveys.h"
#include "tests/unit/fake_merge.h"
#include "tests/unit/store_dump.h"

#define HOSTS 3
#define STEPS 4
#define BINARIES 4
#define SNAPSHOTS ((size_t)HOSTS * STEPS * 2)

/* Sealed files. For each host and step there is a part of a snapshot, and after a roll-up a whole one. */
struct fleet {
	int files[SNAPSHOTS];
	int last[HOSTS];
};

/* In several calls of up to `batch` files. */
static int merged(const int *files, size_t count, size_t batch)
{
	int fd;
	struct store *store = begin_file(&fd);

	for (size_t done = 0; done < count; done += batch)
		merge_into(store, files + done, MIN(batch, count - done));
	return seal(store, fd);
}

/* Hosts disagree on the paths, names and owner of one binary. */
static void describe_binary(const struct fake_host *host, unsigned number, uint64_t *seed)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(survey_clear) struct survey survey = { 0 };
	CLEANUP(bytes_clear) struct bytes layout_bytes = { 0 }, survey_bytes = { 0 };
	int64_t id = fake_binary(host, number), owner = (int64_t)pick(seed, 3);

	for (uint64_t vaddr = 0; vaddr < 64; vaddr += 8)
		vec_push(&layout->functions, { vaddr, 8, layout_add_string(layout, pick(seed, 2) ? "f" : "g") });
	layout_encode(layout, &layout_bytes);
	survey_from_layout(layout, &survey);
	survey_encode(&survey, &survey_bytes);
	store_begin(host->store, STORE_WRITE);
	for (int i = 0; i < 40; i++) {
		CLEANUP(freep) char *path = xasprintf("/%d/program%u", (int)pick(seed, 200), number % 3);

		store_add_path(host->store, id, path);
		store_prefer_path(host->store, id, path);
	}
	store_offer_layout(host->store, id, (int)pick(seed, 4), owner, &layout_bytes);
	store_offer_survey(host->store, id, owner, &survey_bytes);
	fake_commit(host);
}

static int64_t sample(struct fake_host *host, int64_t now_ns, uint64_t *seed)
{
	for (int i = 0; i < 6; i++, now_ns += 10 * NS_PER_SECOND) {
		fake_window(host, now_ns, 10 * NS_PER_SECOND, 99);
		window_tally(host->window, 0, pick(seed, TALLIES), pick(seed, 3));
		for (int32_t n = 0; n < 3; n++) {
			struct series *series = fake_series(host, fake_binary(host, pick(seed, BINARIES)),
							    pick(seed, 2), NO_SUCH_PID + n, n ? 1 : fake_ticks(now_ns),
							    n && pick(seed, 2) ? "renamed" : "named");

			for (int m = 0; m < 3; m++)
				window_count(host->window, series, m ? COUNT_IP : COUNT_BRANCH, pick(seed, 64), 0,
					     1 + pick(seed, 9), 1000);
			fake_stack(host, series, i % 2 ? "main" : "io", (uint64_t[]){ (uint64_t)i * 9, (uint64_t)n, 1 },
				   3);
		}
		fake_flush(host);
	}
	return now_ns;
}

/* A run lasts for two steps, and the second may begin by taking back the first. */
static void watch(const struct fake_host *host, int step, int64_t now_ns, uint64_t *seed)
{
	struct evidence_key key = { fake_binary(host, pick(seed, 2)), host->origin_id, EVIDENCE_PROBES, 1 + step / 2 };
	CLEANUP(marks_clear) struct marks marks = { 0 };
	CLEANUP(sites_clear) struct sites sites = { 0 };

	for (uint64_t vaddr = 0; vaddr < 8 * (4 + pick(seed, 4)); vaddr += 8) {
		vec_push(&sites, { vaddr, vaddr });
		if (pick(seed, 2))
			vec_push(&marks, { vaddr, pick(seed, 4) ? MARK_PROBE : MARK_LOST, now_ns, now_ns });
	}

	CLEANUP(roster_clear) struct roster roster = roster_over(&sites);
	bitmap_set(&roster.armed, pick(seed, 4));
	store_begin(host->store, STORE_WRITE);
	if (step == 2 && pick(seed, 2))
		store_restart_evidence(host->store, key.binary_id, key.origin_id, now_ns);
	store_add_marks(host->store, &key, &marks);
	store_put_period(host->store, &key, pick(seed, 2),
			 &(struct watch_period){ now_ns, now_ns + MINUTE, WATCH_ARMED, MINUTE, .roster = &roster });
	store_add_copy(host->store, &key, pick(seed, 2) ? "/a" : "/b");
	fake_commit(host);
}

static void age(const struct fake_host *host, int64_t now_ns)
{
	fake_update_evidence(host);

	int64_t windows = fake_sql(host, "SELECT count(*) FROM time_window");
	fake_upkeep(host, now_ns);
	assert_true(fake_sql(host, "SELECT count(*) FROM time_window") < windows);
}

static void live(struct fake_host *host, int *files, uint64_t *seed)
{
	int64_t now_ns = BOOT_NS + HOUR;

	for (unsigned number = 0; number < BINARIES; number++)
		describe_binary(host, number, seed);
	for (int step = 0; step < STEPS; step++) {
		const struct row_ids *binaries =
			pick(seed, 2) ? &(struct row_ids){ &(int64_t){ 1 + (int)pick(seed, BINARIES) }, 1 } : NULL;

		now_ns = sample(host, now_ns, seed);
		watch(host, step, now_ns, seed);
		*files++ = snapshot(host,
				    &(struct store_filter){ .event_id = (int64_t)pick(seed, 3),
							    .since_ns = now_ns - (int64_t)pick(seed, 2) * NS_PER_DAY },
				    binaries);
		now_ns += pick(seed, 2) ? 3 * HOUR : NS_PER_DAY;
		age(host, now_ns);
		*files++ = snapshot(host, &(struct store_filter){ 0 }, NULL);
	}
}

static struct fleet make_fleet(uint64_t *seed)
{
	struct fleet fleet;

	for (size_t i = 0; i < HOSTS; i++) {
		char path[] = "/tmp/test_merge.XXXXXX";
		struct fake_host host;

		close(mkstemp(path));
		fake_host_open(&host, path);
		live(&host, fleet.files + i * STEPS * 2, seed);
		fleet.last[i] = fleet.files[(i + 1) * STEPS * 2 - 1];
		fake_host_close(&host);
		unlink(path);
	}
	return fleet;
}

static void shuffle(int *files, size_t count, uint64_t *seed)
{
	for (size_t i = count; i > 1; i--) {
		size_t other = pick(seed, i);
		int kept = files[other];

		files[other] = files[i - 1];
		files[i - 1] = kept;
	}
}

static void for_each_fleet(uint64_t seed, void (*check)(struct fleet *fleet, uint64_t *seed))
{
	for (int round = 0; round < 2; round++) {
		struct fleet fleet = make_fleet(&seed);

		shuffle(fleet.files, SNAPSHOTS, &seed);
		check(&fleet, &seed);
		for (size_t i = 0; i < SNAPSHOTS; i++)
			close(fleet.files[i]);
	}
}

static char *dump_merged(const int *files, size_t count)
{
	CLEANUP(closep) int fd = merged(files, count, count);

	return dump(fd);
}

static void check_commutative(struct fleet *fleet, uint64_t *seed)
{
	size_t count = SNAPSHOTS / 2;
	CLEANUP(freep) char *expected = dump_merged(fleet->files, count);

	for (size_t batch = 1; batch <= count; batch *= 3) {
		shuffle(fleet->files, count, seed);
		assert_dumps_as(merged(fleet->files, count, batch), expected);
	}
}

static void check_associative(struct fleet *fleet, uint64_t *seed)
{
	CLEANUP(closep)
	int a = merged(fleet->files, 4, 4), b = merged(fleet->files + 4, 4, 4), c = merged(fleet->files + 8, 4, 4);
	CLEANUP(closep) int ab = merged((int[]){ a, b }, 2, 1), bc = merged((int[]){ b, c }, 2, 1);
	CLEANUP(freep) char *expected = dump_merged(fleet->files, 12);

	assert_dumps_as(merged((int[]){ ab, c }, 2, 1), expected);
	assert_dumps_as(merged((int[]){ a, bc }, 2, 1), expected);
}

static void check_idempotent(struct fleet *fleet, uint64_t *seed)
{
	CLEANUP(freep) char *expected = dump_merged(fleet->files, 8);
	int fd;
	struct store *store = begin_file(&fd);

	assert_true(merge_into(store, fleet->files, 8).records > 0);
	for (size_t i = 0; i < 8; i++) {
		struct absorbed again = merge_into(store, fleet->files + i, 1);

		assert_int_equal(again.partitions + again.records, 0);
	}
	assert_dumps_as(seal(store, fd), expected);
}

/* So nothing from before a roll-up is left over, or counted again. */
static void check_last_snapshots_suffice(struct fleet *fleet, uint64_t *seed)
{
	CLEANUP(freep) char *expected = dump_merged(fleet->last, HOSTS);

	assert_dumps_as(merged(fleet->files, SNAPSHOTS, 5), expected);
}

static void test_merging_is_commutative(void **state)
{
	for_each_fleet(1, check_commutative);
}

static void test_merging_is_associative(void **state)
{
	for_each_fleet(2, check_associative);
}

static void test_merging_is_idempotent(void **state)
{
	for_each_fleet(3, check_idempotent);
}

static void test_earlier_snapshots_add_nothing_to_the_last(void **state)
{
	for_each_fleet(4, check_last_snapshots_suffice);
}

static void test_a_snapshot_of_one_binary_keeps_the_count_of_losses(void **state)
{
	char path[] = "/tmp/test_merge.XXXXXX";
	struct fake_host host;
	struct store *copy;
	uint64_t seed = 6;
	struct error err;

	close(mkstemp(path));
	fake_host_open(&host, path);
	sample(&host, BOOT_NS, &seed);

	const struct row_ids *binaries = &(struct row_ids){ &(int64_t){ 1 }, 1 };
	CLEANUP(closep) int fd = snapshot(&host, &(struct store_filter){ 0 }, binaries);
	fake_check(store_open_descriptor(fd, "test", &copy, &err), &err);
	assert_true(sql_run(copy, "SELECT sum(count) FROM tally") > 0);
	assert_int_equal(sql_run(copy, "SELECT sum(count) FROM tally"),
			 fake_sql(&host, "SELECT sum(count) FROM tally"));
	assert_int_equal(sql_run(copy, "SELECT count(*) FROM binary WHERE kind = 'file'"), 1);
	store_free(copy);
	fake_host_close(&host);
	unlink(path);
}

#define FLUSHES 200
#define FLUSH_ADDRESSES 512

/* Each flush samples addresses of its own, so the samples there show how many times a database counts it. */
struct flushes {
	uint64_t samples[FLUSHES];
};

/* Two machines with one id and name, which restart, are restored, copy each other, meet the size cap and lose the date.
 */
struct twins {
	struct fake_host hosts[2];
	char paths[2][32];
	int64_t now_ns;
	size_t flushed;
	struct bytes backup;
	VEC(int) files;
	struct flushes in_files;
	unsigned caps, returns; /* that dropped only some counts, and that brought some back */
};

static struct flushes count_flushes(struct store *store)
{
	CLEANUP(profile_clear) struct profile profile = { 0 };
	struct flushes flushes = { 0 };
	struct error err;

	store_begin(store, STORE_READ);
	store_read_profile(store, &(struct store_filter){ 0 }, &profile);
	fake_check(store_end(store, &err), &err);
	vec_each(entry, &profile.kinds[COUNT_IP])
		flushes.samples[entry->from / FLUSH_ADDRESSES] += entry->count;
	for (size_t i = 0; i < FLUSHES; i++)
		assert_true(!flushes.samples[i] || flushes.samples[i] == FLUSH_ADDRESSES);
	return flushes;
}

static struct flushes flushes_in_file(int fd)
{
	CLEANUP(store_freep) struct store *store = NULL;
	struct error err;

	fake_check(store_open_descriptor(fd, "test", &store, &err), &err);
	return count_flushes(store);
}

/* Returns whether that added any. */
static bool unite_flushes(struct flushes *sum, struct flushes more)
{
	bool added = false;

	for (size_t i = 0; i < FLUSHES; i++) {
		added |= more.samples[i] > sum->samples[i];
		sum->samples[i] |= more.samples[i];
	}
	return added;
}

static void assert_flushes(struct flushes found, struct flushes expected)
{
	assert_memory_equal(&found, &expected, sizeof(found));
}

static void flush_once(struct twins *twins, struct fake_host *host, uint64_t *seed)
{
	fake_window(host, twins->now_ns, 10 * NS_PER_SECOND, 99);

	struct series *series = fake_series(host, fake_binary(host, pick(seed, 2)), 0, NO_SUCH_PID,
					    pick(seed, 2) ? 1 : fake_ticks(twins->now_ns), "server");
	for (uint64_t i = 0; i < FLUSH_ADDRESSES; i++)
		window_count(host->window, series, COUNT_IP, twins->flushed * FLUSH_ADDRESSES + i, 0, 1, 1000);
	fake_flush(host);
	twins->flushed++;
	/* Or else the twin may sample at the same time. */
	twins->now_ns += pick(seed, 4) ? 10 * NS_PER_SECOND : 0;
}

static void meet_the_cap(struct twins *twins, struct fake_host *host)
{
	int64_t used_bytes = fake_sql(host, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size") -
			     fake_sql(host, "PRAGMA freelist_count") * 4096;
	uint64_t dropped = fake_disk(host, "samples_dropped");

	/* Of a small cap, 17 parts in 30 may be used. */
	host->config.max_bytes = ((uint64_t)used_bytes - 12 * KIB) * 30 / 17;
	fake_upkeep(host, twins->now_ns);
	host->config.max_bytes = GIB;
	twins->caps += fake_disk(host, "samples_dropped") > dropped && fake_sql(host, "SELECT 1 FROM chunk");
}

static void take_back(struct twins *twins, struct fake_host *host, int file)
{
	struct flushes expected = count_flushes(host->store);

	twins->returns += unite_flushes(&expected, flushes_in_file(file));
	store_begin(host->store, STORE_WRITE);
	merge_into(host->store, &file, 1);
	fake_commit(host);
	assert_flushes(count_flushes(host->store), expected);
}

static void live_a_step(struct twins *twins, uint64_t *seed)
{
	size_t which = pick(seed, 2);
	struct fake_host *host = &twins->hosts[which];

	flush_once(twins, host, seed);

	struct flushes before = count_flushes(host->store);
	switch (pick(seed, 12)) {
	case 0:
		fake_back_up(host, &twins->backup);
		break;
	case 1:
		fake_restart(&twins->hosts[which], twins->paths[which], NULL);
		break;
	case 2:
		fake_restart(&twins->hosts[which], twins->paths[which], &twins->backup);
		break;
	case 3:
	case 4:
		twins->now_ns += pick(seed, 4) ? 2 * HOUR : NS_PER_DAY;
		fake_upkeep(host, twins->now_ns);
		assert_flushes(count_flushes(host->store), before);
		break;
	case 5:
		meet_the_cap(twins, host);
		break;
	case 6:
		if (twins->files.count)
			take_back(twins, host, twins->files.items[pick(seed, twins->files.count)]);
		break;
	case 7:
	case 8:
		vec_push(&twins->files, snapshot(host, &(struct store_filter){ 0 }, NULL));
		unite_flushes(&twins->in_files, before);
		break;
	case 9:
		host->clock_error_ns = pick(seed, 2) ? 0 : ((int64_t)pick(seed, 5) - 2) * 1000 * HOUR;
		break;
	default:
		break;
	}
}

static void check_twins(uint64_t seed)
{
	struct twins twins = { .now_ns = BOOT_NS + HOUR };

	for (size_t i = 0; i < 2; i++) {
		strcpy(twins.paths[i], "/tmp/test_merge.XXXXXX");
		close(mkstemp(twins.paths[i]));
		fake_host_open(&twins.hosts[i], twins.paths[i]);
	}
	flush_once(&twins, twins.hosts, &seed);
	fake_back_up(twins.hosts, &twins.backup);
	fake_restart(&twins.hosts[1], twins.paths[1], &twins.backup);
	while (twins.flushed < FLUSHES)
		live_a_step(&twins, &seed);
	assert_true(twins.caps && twins.returns);

	vec_push(&twins.files, dup(twins.files.items[0]));
	for (size_t batch = 1; batch <= 16; batch *= 16) {
		CLEANUP(closep) int fd = merged(twins.files.items, twins.files.count, batch);

		assert_flushes(flushes_in_file(fd), twins.in_files);
		shuffle(twins.files.items, twins.files.count, &seed);
	}
	for (size_t i = 0; i < 2; i++) {
		fake_host_close(&twins.hosts[i]);
		unlink(twins.paths[i]);
	}
	vec_each(fd, &twins.files)
		close(*fd);
	vec_clear(&twins.files);
	bytes_clear(&twins.backup);
}

static void test_restores_clones_and_the_cap_neither_lose_nor_double_merged_counts(void **state)
{
	for (uint64_t seed = 7; seed < 10; seed++)
		check_twins(seed);
}

static void check_any_damage_is_refused(struct fleet *fleet, uint64_t *seed)
{
	CLEANUP(bytes_clear) struct bytes file = { 0 };

	assert_int_equal(pread_file(fleet->last[0], GIB, &file), 0);
	/* The header, the seal, and anywhere. */
	for (size_t i = 0; i < 200; i++) {
		size_t at = i < 100 ? i : i < 124 ? file.count - 1 - (i - 100) : pick(seed, file.count);
		uint8_t bit = (uint8_t)(1 << pick(seed, 8));
		struct error err;

		file.items[at] ^= bit;

		CLEANUP(closep) int flipped = memory_file(file.items, file.count);
		file.items[at] ^= bit;

		CLEANUP(closep) int cut = memory_file(file.items, at == file.count - 24 ? at - 4096 : at);
		assert_int_equal(merging_add_file(&(struct merging){ 0 }, flipped, "it", &err), -EBADMSG);
		assert_int_equal(merging_add_file(&(struct merging){ 0 }, cut, "it", &err), -EBADMSG);
	}
}

static void test_a_flipped_bit_or_a_cut_is_refused(void **state)
{
	for_each_fleet(5, check_any_damage_is_refused);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_merging_is_commutative),
		cmocka_unit_test(test_merging_is_associative),
		cmocka_unit_test(test_merging_is_idempotent),
		cmocka_unit_test(test_earlier_snapshots_add_nothing_to_the_last),
		cmocka_unit_test(test_restores_clones_and_the_cap_neither_lose_nor_double_merged_counts),
		cmocka_unit_test(test_a_snapshot_of_one_binary_keeps_the_count_of_losses),
		cmocka_unit_test(test_a_flipped_bit_or_a_cut_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
