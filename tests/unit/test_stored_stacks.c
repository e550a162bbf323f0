/* Call stacks from a window to the store and back, and the history that is kept for comparisons. */
#include "common/model/window/members.h"
#include "store/merge/imports.h"
#include "store/schema/validate.h"
#include "store/stacks/read.h"
#include "store/stacks/trie.h"
#include "tests/unit/fake_merge.h"

#define TEN_SECONDS (10 * NS_PER_SECOND)
#define ALL (&(struct store_filter){ 0 })
#define FILES 3

static int set_up(void **state)
{
	static struct fake_host host;
	char path[] = "/tmp/test_stored_stacks.XXXXXX";

	close(mkstemp(path));
	fake_host_open(&host, path);
	*state = &host;
	return 0;
}

static int tear_down(void **state)
{
	struct fake_host *host = *state;
	CLEANUP(freep) char *path = xstrdup(store_path(host->store));

	fake_host_close(host);
	return unlink(path);
}

/* One process, with a series for each of the binaries "0:0", "1:0" and "2:0". */
struct fake_process {
	struct process *process;
	struct image *images[FILES];
};

static struct fake_process add_process(struct fake_host *host, int32_t pid, uint64_t start_ticks, const char *comm)
{
	const struct series *first = fake_series(host, fake_binary(host, 0), 0, pid, start_ticks, comm);
	struct fake_process fake = { first->process, { first->image } };

	for (unsigned i = 1; i < FILES; i++) {
		CLEANUP(image_unrefp) struct image *image = image_new(IMAGE_FILE, "/library");

		fake.images[i] = window_add_series(host->window, fake.process, image, 0)->image;
		vec_push(&host->bindings, { fake_binary(host, i) });
	}
	return fake;
}

/* Sums that are equal only for equal sets of stacks, whatever their order and grouping. */
struct digest {
	uint64_t counts, weights;
};

static uint64_t hash_frame(uint64_t caller, unsigned file, uint64_t offset)
{
	return hash_word(hash_word(caller + file + 1) + offset);
}

static void digest_add(struct digest *digest, uint64_t path, const char *thread, enum stack_end end, uint64_t count,
		       uint64_t weight)
{
	const uint64_t hash = hash_word(path + hash_text(thread) + end);

	digest->counts += hash * count;
	digest->weights += hash * weight;
}

static void assert_reads_as(struct store *store, const struct store_filter *filter, struct digest expected)
{
	CLEANUP(stacks_clear) struct stacks stacks = { 0 };
	CLEANUP(map_clear) struct map seen = { 0 };
	struct digest digest = { 0 };
	struct error err;

	store_begin(store, STORE_READ);
	store_read_stacks(store, filter, &stacks);

	CLEANUP(freep) uint64_t *paths = xcalloc(stacks.nodes.count, sizeof(*paths));
	CLEANUP(freep) unsigned *files = xcalloc(stacks.binary_ids.count, sizeof(*files));
	vec_each(id, &stacks.binary_ids)
		files[id - stacks.binary_ids.items] = (unsigned)sql_run(
			store, "SELECT iif(kind = 'file', identity, 99) FROM binary WHERE id = ?1", sql_int(*id));
	fake_check(store_end(store, &err), &err);
	for (size_t i = 0; i < stacks.nodes.count; i++) {
		const struct stack_node *node = &stacks.nodes.items[i];

		assert_true(node->parent < i || node->parent == STACK_ROOT);
		paths[i] = hash_frame(node->parent == STACK_ROOT ? 0 : paths[node->parent], files[node->binary],
				      node->offset);
		assert_null(map_put(&seen, paths[i], &seen));
	}
	vec_each(count, &stacks.counts)
		digest_add(&digest, paths[count->node], stacks.threads.items[count->thread], count->end, count->count,
			   (uint64_t)(count->weight + 0.5));
	assert_int_equal(digest.counts, expected.counts);
	assert_int_equal(digest.weights, expected.weights);
}

/* Of one stack that was sampled once in the thread "main"; the frames are a file and an offset, outermost first. */
static struct digest digest_of(const uint64_t (*frames)[2], size_t depth)
{
	struct digest digest = { 0 };
	uint64_t path = 0;

	for (size_t i = 0; i < depth; i++)
		path = hash_frame(path, (unsigned)frames[i][0], frames[i][1]);
	digest_add(&digest, path, "main", STACK_COMPLETE, 1, 1000);
	return digest;
}

struct model {
	struct digest all, odd, through_last;
};

static void write_random(struct fake_host *host, int64_t now_ns, size_t count, uint64_t offsets, uint64_t *seed,
			 struct model *model)
{
	fake_window(host, now_ns, TEN_SECONDS, 99);

	const struct fake_process processes[] = { add_process(host, NO_SUCH_PID, 1, "even"),
						  add_process(host, NO_SUCH_PID + 1, fake_ticks(now_ns), "odd") };
	while (count--) {
		const size_t depth = 1 + pick(seed, 12), which = pick(seed, 2);
		const char *thread = pick(seed, 3) ? "main" : "io";
		const enum stack_end end = pick(seed, STACK_ENDS);
		const uint64_t period = 1000 * (1 + pick(seed, 2));
		struct stack_frame frames[12];
		bool through_last = false;
		uint64_t path = 0;

		for (size_t i = depth; i--;) {
			const unsigned file = pick(seed, FILES);

			frames[i] = (struct stack_frame){ processes[which].images[file], pick(seed, offsets) - 1 };
			path = hash_frame(path, file, frames[i].offset);
			through_last |= file == FILES - 1;
		}
		assert_true(window_add_stack(host->window, processes[which].process, 0, thread, frames, depth, end,
					     period));
		digest_add(&model->all, path, thread, end, 1, period);
		digest_add(&model->odd, path, thread, end, which, which * period);
		digest_add(&model->through_last, path, thread, end, through_last, through_last * period);
	}
	fake_flush(host);
}

static void assert_matches(struct store *store, const struct model *model)
{
	store_begin(store, STORE_READ);

	const int64_t last_id = store_find_binary(store, "2:0");
	store_end(store, NULL);
	assert_reads_as(store, ALL, model->all);
	assert_reads_as(store, &(struct store_filter){ .comm = "odd" }, model->odd);
	assert_reads_as(store, &(struct store_filter){ .binary_id = last_id }, model->through_last);
}

static void test_stacks_survive_restarts_roll_ups_and_merges_until_they_expire(void **state)
{
	struct fake_host *host = *state;
	CLEANUP(freep) char *path = xstrdup(store_path(host->store));
	CLEANUP(store_freep) struct store *fleet = NULL;
	struct model model = { 0 };
	int64_t now_ns = BOOT_NS;
	uint64_t seed = 1;
	struct error err;

	fake_check(store_new_staging(&fleet, &err), &err);
	for (int round = 0; round < 6; round++) {
		for (int i = 0; i < 5; i++, now_ns += TEN_SECONDS)
			write_random(host, now_ns, 40, 3, &seed, &model);
		if (round == 1)
			fake_restart(host, path, NULL);
		now_ns += round % 2 ? NS_PER_DAY : 3 * HOUR;
		for (int i = 0; i < 2; i++) {
			CLEANUP(closep) int fd = snapshot(host, ALL, NULL);

			store_begin(fleet, STORE_WRITE);
			merge_into(fleet, &fd, 1);
			fake_check(store_end(fleet, &err), &err);
			assert_matches(host->store, &model);
			assert_matches(fleet, &model);
			fake_upkeep(host, now_ns);
		}
	}
	assert_in_range(fake_sql(host, "SELECT count(*) FROM time_window"), 1, 6);
	fake_upkeep(host, now_ns + 40 * NS_PER_DAY);
	fake_upkeep(host, now_ns + 41 * NS_PER_DAY);
	assert_int_equal(fake_sql(host, "SELECT (SELECT count(*) FROM stack_page) + (SELECT count(*) FROM stack_thread)"
					" + (SELECT count(*) FROM stack_binary) + (SELECT count(*) FROM binary)"),
			 0);
}

static void test_known_stacks_add_no_nodes_and_a_long_trie_begins_again(void **state)
{
	struct fake_host *host = *state;
	struct model model = { 0 }, last = { 0 };

	write_random(host, BOOT_NS, 300, 1000, &(uint64_t){ 2 }, &model);

	const int64_t bytes = fake_sql(host, "SELECT sum(length(data)) FROM stack_page");
	write_random(host, BOOT_NS + TEN_SECONDS, 300, 1000, &(uint64_t){ 2 }, &model);
	assert_int_equal(fake_sql(host, "SELECT sum(length(data)) FROM stack_page"), bytes);

	write_random(host, BOOT_NS + 2 * TEN_SECONDS, 12500, 1000, &(uint64_t){ 3 }, &model);
	assert_true(fake_sql(host, "SELECT count(*) FROM stack_page") > 128);
	write_random(host, BOOT_NS + 3 * TEN_SECONDS, 300, 1000, &(uint64_t){ 2 }, &last);
	assert_matches(host->store,
		       &(struct model){ { model.all.counts + last.all.counts, model.all.weights + last.all.weights },
					{ model.odd.counts + last.odd.counts, model.odd.weights + last.odd.weights },
					{ model.through_last.counts + last.through_last.counts,
					  model.through_last.weights + last.through_last.weights } });
	assert_reads_as(host->store, &(struct store_filter){ .since_ns = BOOT_NS + 3 * TEN_SECONDS }, last.all);
}

/* The stack 0:0+1, 1:0+9, 2:0+17. The window stays open. */
static struct fake_process begin_one(struct fake_host *host)
{
	fake_window(host, BOOT_NS, TEN_SECONDS, 99);

	const struct fake_process fake = add_process(host, NO_SUCH_PID, 1, "app");
	const struct stack_frame frames[] = { { fake.images[2], 17 }, { fake.images[1], 9 }, { fake.images[0], 1 } };

	window_add_stack(host->window, fake.process, 0, "main", frames, 3, STACK_COMPLETE, 1000);
	return fake;
}

static void test_a_frame_is_evidence_and_no_sample(void **state)
{
	struct fake_host *host = *state;
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	CLEANUP(stored_record_clear) struct stored_record record = { 0 };
	const int64_t id = fake_binary(host, 1);

	vec_push(&layout->segments, { .vaddr = 0, .file_offset = 0, .size = 64 });
	for (uint64_t vaddr = 0; vaddr < 64; vaddr += 8)
		vec_push(&layout->functions, { vaddr, 8, layout_add_string(layout, "f") });
	layout_encode(layout, &encoded);
	fake_sql(host, "INSERT INTO layout VALUES (?1, 3, 0, ?2)", sql_int(id), sql_blob(encoded.items, encoded.count));
	begin_one(host);
	fake_flush(host);
	fake_update_evidence(host);

	store_begin(host->store, STORE_READ);
	store_read_record(host->store,
			  &(struct evidence_key){ id, host->origin_id, EVIDENCE_SAMPLES, host->store->line.run },
			  &record);
	assert_int_equal(record.marks.count, 1);
	assert_int_equal(record.marks.items->vaddr, 9);
	assert_int_equal(record.marks.items->samples, 0);
	assert_false(store_has_counts(host->store, ALL));
	assert_int_equal(store_read_totals(host->store).binaries, 0);

	CLEANUP(stored_events_clear) struct stored_events events = store_list_events(host->store);
	assert_false(events.items->has_branches);
	fake_commit(host);
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM binaries"), FILES);
}

static bool is_other(const void *image, const struct series *series)
{
	return series->image != image;
}

static void test_the_filter_hides_the_frames_of_a_file_and_drops_the_stacks_sampled_in_it(void **state)
{
	struct fake_host *host = *state;
	const struct fake_process fake = begin_one(host);

	window_add_stack(host->window, fake.process, 0, "main", &(struct stack_frame){ fake.images[1], 5 }, 1,
			 STACK_COMPLETE, 1);
	window_filter(host->window, is_other, fake.images[1]);
	host->bindings.items[1] = host->bindings.items[2];
	fake_flush(host);
	assert_reads_as(host->store, ALL, digest_of((const uint64_t[][2]){ { 0, 1 }, { 99, 0 }, { 2, 17 } }, 3));
}

static void test_frames_follow_a_member_a_shift_and_a_binary_that_is_identified_later(void **state)
{
	struct fake_host *host = *state;

	begin_one(host);
	window_split_members(host->window, host->window->series.items[1],
			     &(struct members){ &(struct member){ 4, 8, (char[]){ "m" } }, 1 });
	vec_push(&host->bindings, { fake_binary(host, 5) });
	host->bindings.items[0].shift = 100;
	fake_flush(host);

	const int64_t from_id = fake_binary(host, 2), to_id = fake_binary(host, 6);
	store_begin(host->store, STORE_WRITE);
	store_move_binary(host->store, from_id, to_id);
	fake_commit(host);
	assert_reads_as(host->store, ALL, digest_of((const uint64_t[][2]){ { 0, 101 }, { 5, 5 }, { 6, 17 } }, 3));
}

static void test_a_jit_frame_keeps_a_name_that_held_while_it_was_seen(void **state)
{
	struct fake_host *host = *state;

	fake_window(host, BOOT_NS, TEN_SECONDS, 99);

	struct series *series = fake_series(host, fake_binary(host, 0), 0, NO_SUCH_PID, 1, "app");
	for (uint64_t time_ns = 1; time_ns <= 3; time_ns++)
		for (uint64_t offset = 10; offset <= 20; offset += 10)
			window_note_jit_frame(host->window, series, offset, 100, time_ns);
	fake_stack(host, series, "main", (uint64_t[]){ 10, 20, 30 }, 3);
	vec_each(frame, &series->jit)
		frame->address = frame->address == 110 ? 7 : frame->time_ns;
	series_count_by_slot(series);
	fake_flush(host);
	assert_reads_as(host->store, ALL, digest_of((const uint64_t[][2]){ { 0, 0 }, { 0, 0 }, { 0, 7 } }, 3));
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM samples"), 0);
}

static void test_the_cap_drops_old_stacks_and_keeps_the_latest(void **state)
{
	struct fake_host *host = *state;
	struct model model;
	int64_t now_ns = BOOT_NS;
	uint64_t seed = 4;

	host->config.max_bytes = MIB;
	for (int i = 0; i < 12; i++) {
		now_ns += HOUR;
		model = (struct model){ 0 };
		write_random(host, now_ns, 1200, UINT64_MAX, &seed, &model);
		fake_upkeep(host, now_ns + TEN_SECONDS);
	}
	assert_in_range(fake_disk(host, "database_bytes"), 1, MIB);
	assert_reads_as(host->store, &(struct store_filter){ .since_ns = now_ns }, model.all);
	assert_reads_as(host->store, &(struct store_filter){ .until_ns = BOOT_NS + 2 * HOUR }, (struct digest){ 0 });
}

static void test_damaged_stacks_are_refused(void **state)
{
	static const char *const faults[] = {
		"DELETE FROM stack_page",
		"DELETE FROM stack_thread",
		"DELETE FROM stack_binary WHERE slot = 2",
		"UPDATE stack_page SET data = x'000102'",
		"UPDATE stack_page SET data = x'010102010102010102'",
		"UPDATE chunk SET data = x'82808080f00201' WHERE kind = 17",
		"UPDATE chunk SET kind = 17 WHERE kind = 16",
		"UPDATE stack_page SET data = ?1",
	};
	struct fake_host *host = *state;
	CLEANUP(store_freep) struct store *model = NULL;
	struct trie_page chain = { TRIE_PAGE_NODES };
	CLEANUP(bytes_clear) struct bytes deep = { 0 };
	struct error err;

	for (uint32_t i = 0; i < TRIE_PAGE_NODES; i++)
		chain.nodes[i] = (struct stack_node){ i - 1, 1, 0 };
	trie_page_encode(&chain, 0, &deep);
	begin_one(host);
	fake_flush(host);
	fake_check(store_new_staging(&model, &err), &err);
	store_begin(host->store, STORE_WRITE);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		fake_check(store_validate(host->store, model, NULL, NULL, &err), &err);
		sql_run(host->store, "SAVEPOINT sound");
		sql_run(host->store, faults[i], sql_blob(deep.items, deep.count));
		/* The last is a stack of 513 frames. */
		if (i == ARRAY_SIZE(faults) - 1)
			sql_script(host->store, "INSERT INTO stack_page SELECT unit_id, 1, x'010100' FROM stack_page;"
						"UPDATE chunk SET data = x'80848080800201' WHERE kind = 17");
		assert_int_equal(store_validate(host->store, model, NULL, NULL, &err), -EBADMSG);
		assert_non_null(strstr(err.message, "call stacks"));
		sql_script(host->store, "ROLLBACK TO sound; RELEASE sound");
	}
	fake_commit(host);
}

/* A sample of the program in a window of 10 s. */
static void run_build(struct fake_host *host, unsigned build, int64_t started_ns, int64_t now_ns)
{
	fake_window(host, now_ns, TEN_SECONDS, 99);

	struct series *series =
		fake_series(host, fake_binary(host, build), 0, NO_SUCH_PID, fake_ticks(started_ns), "app");
	series->executable = image_ref(series->image);
	window_count(host->window, series, COUNT_IP, 1, 0, 1, 1);
	fake_flush(host);
}

static int64_t seconds_in(const struct fake_host *host, int64_t since_ns, int64_t length_ns)
{
	store_begin(host->store, STORE_READ);

	const struct sampled_period period = store_read_period(
		host->store, &(struct store_filter){ .since_ns = since_ns, .until_ns = since_ns + length_ns });
	fake_commit(host);
	return (int64_t)period.seconds;
}

static void test_recent_seconds_and_the_hours_of_yesterday_can_be_told_apart(void **state)
{
	struct fake_host *host = *state;

	for (int64_t i = 0; i < 6; i++)
		run_build(host, 0, BOOT_NS, BOOT_NS + i * TEN_SECONDS);
	fake_upkeep(host, BOOT_NS + 15 * MINUTE);
	assert_int_equal(seconds_in(host, BOOT_NS + 2 * TEN_SECONDS, 2 * TEN_SECONDS), 20);
	run_build(host, 0, BOOT_NS, BOOT_NS + HOUR);
	fake_upkeep(host, BOOT_NS + 2 * NS_PER_DAY);
	assert_int_equal(seconds_in(host, BOOT_NS, HOUR), 60);
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM time_window"), 2);
}

static void test_windows_are_not_joined_across_a_deploy_a_rollback_or_a_restart(void **state)
{
	struct fake_host *host = *state;
	const unsigned builds[] = { 0, 1, 0, 0, 0 };

	for (int64_t i = 0; i < 5; i++)
		for (int64_t minutes = 0; minutes < 60; minutes += 15)
			run_build(host, builds[i], BOOT_NS + i * HOUR + NS_PER_SECOND,
				  BOOT_NS + i * HOUR + minutes * MINUTE);
	/* The last is only another worker. */
	fake_sql(host, "UPDATE process SET unit = 'app.service', ancestors = iif(id < 5, ' 1:1', ' 7:1 1:1')");
	fake_upkeep(host, BOOT_NS + 5 * NS_PER_DAY);
	assert_int_equal(seconds_in(host, BOOT_NS, HOUR), 40);
	assert_int_equal(seconds_in(host, BOOT_NS + HOUR + MINUTE, 50 * MINUTE), 30);
	assert_int_equal(seconds_in(host, BOOT_NS + 2 * HOUR + MINUTE, 50 * MINUTE), 30);
	assert_int_equal(seconds_in(host, BOOT_NS + 3 * HOUR + MINUTE, 50 * MINUTE), 70);
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM time_window"), 7);
}

static void test_a_host_that_deploys_all_the_time_still_rolls_up(void **state)
{
	struct fake_host *host = *state;

	for (unsigned i = 0; i < 60; i++)
		for (int64_t minutes = 0; minutes < 20; minutes += 15)
			run_build(host, i % 2, BOOT_NS + 20 * MINUTE * i, BOOT_NS + 20 * MINUTE * i + minutes * MINUTE);
	fake_upkeep(host, BOOT_NS + 5 * NS_PER_DAY);
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM time_window"), 2 * 16 + 1);
}

#define HOST_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		HOST_TEST(test_stacks_survive_restarts_roll_ups_and_merges_until_they_expire),
		HOST_TEST(test_known_stacks_add_no_nodes_and_a_long_trie_begins_again),
		HOST_TEST(test_a_frame_is_evidence_and_no_sample),
		HOST_TEST(test_the_filter_hides_the_frames_of_a_file_and_drops_the_stacks_sampled_in_it),
		HOST_TEST(test_frames_follow_a_member_a_shift_and_a_binary_that_is_identified_later),
		HOST_TEST(test_a_jit_frame_keeps_a_name_that_held_while_it_was_seen),
		HOST_TEST(test_the_cap_drops_old_stacks_and_keeps_the_latest),
		HOST_TEST(test_damaged_stacks_are_refused),
		HOST_TEST(test_recent_seconds_and_the_hours_of_yesterday_can_be_told_apart),
		HOST_TEST(test_windows_are_not_joined_across_a_deploy_a_rollback_or_a_restart),
		HOST_TEST(test_a_host_that_deploys_all_the_time_still_rolls_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
