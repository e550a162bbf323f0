/*
 * What ran is never forgotten by accident. Machines deploy, watch, sample, restart, are restored, cloned and renamed,
 * step their clocks, fill their disks, meet the size cap, rearm and merge each other's snapshots. A model says which
 * hits each database has been told of, and the real verdicts are held against it after each step.
 */
#include "analysis/binary/survey/stages.h"
#include "store/evidence/evidence.h"
#include "store/evidence/surveys.h"
#include "tests/unit/fake_merge.h"
#include "worker/select/builds.h"

#define MACHINES 3
#define BUILDS 4
#define FUNCTIONS 128
#define DEAD_FUNCTIONS 4 /* the last ones */
#define FUNCTION_BYTES 16
#define STEPS 70

/* Each hit is of a function of its own, so that no other hit can make up for it. */
enum memory {
	UNKNOWN,
	EXCUSED, /* it may have gone, from a database without watched time */
	LOST,	 /* to the size cap: only later time may count against it */
	PENDING, /* only the counts have it */
	KNOWN,
	WITHDRAWN,
};

/* What a database has been told. */
struct knowledge {
	enum memory hits[FUNCTIONS];
	int64_t lost_ns[FUNCTIONS];
};

/* What a backup or a clone takes along. */
struct disk {
	struct knowledge knows;
	const char *path; /* of the program */
	unsigned build;
	char host_id[2];
};

struct machine {
	struct fake_host host;
	char file[32], name[2];
	struct disk disk;
	int64_t clock_offset_ns;

	/* Its run of probes, and what failed flushes have left of it. */
	int64_t run;
	struct marks unwritten;
	struct watch_periods periods;
	uint32_t written_periods;
};

struct sent {
	int fd;
	struct knowledge knows;
};

struct world {
	unsigned number;
	uint64_t seed;
	int64_t now_ns, runs;
	struct machine machines[MACHINES]; /* the last one only samples, and collects the snapshots of the others */
	struct bytes backup;
	struct disk backed_up;
	VEC(struct sent) snapshots;
	struct watch_periods watched; /* by anyone */

	unsigned hit_count;
	struct {
		unsigned build;
		char host_id;
	} hits[FUNCTIONS];

	struct sites sites;
	struct roster roster;
	struct bytes layout, survey;
};

/* How often the test got to what it is about. */
static struct {
	unsigned dead, lost, withdrawn, revived;
} reached;

static void describe_program(struct world *world)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(survey_clear) struct survey survey = { 0 };

	for (uint64_t i = 0; i < FUNCTIONS; i++) {
		CLEANUP(freep) char *name = xasprintf("f%d", (int)i);

		vec_push(&layout->functions, { i * FUNCTION_BYTES, FUNCTION_BYTES, layout_add_string(layout, name) });
		vec_push(&world->sites, { i * FUNCTION_BYTES, i * FUNCTION_BYTES, SITE_ENTRY });
	}
	layout_encode(layout, &world->layout);
	survey_from_layout(layout, &survey);
	survey.has_symbols = survey.has_dwarf = true;
	vec_each(function, &survey.functions) {
		function->obstacle = OBSTACLE_NONE;
		function->source_name = function->name;
	}
	survey_encode(&survey, &world->survey);
	world->roster = roster_over(&world->sites);
	for (size_t i = 0; i < FUNCTIONS; i++)
		bitmap_set(&world->roster.armed, i);
}

static int64_t clock_of(const struct world *world, const struct machine *machine)
{
	return world->now_ns + machine->clock_offset_ns;
}

static int64_t find_build(const struct machine *machine, unsigned build)
{
	return fake_sql(&machine->host, "SELECT id FROM binary WHERE identity = ?1 || ':0'", sql_int(build));
}

static int64_t add_build(const struct world *world, const struct machine *machine)
{
	CLEANUP(freep) char *identity = xasprintf("%u:0", machine->disk.build);
	struct store *store = machine->host.store;

	store_begin(store, STORE_WRITE);

	int64_t id =
		store_add_binary(store, &(struct binary_record){ BINARY_FILE, identity, "", "0", machine->disk.path });
	store_offer_layout(store, id, NAMES_SYMTAB, 0, &world->layout);
	store_offer_survey(store, id, 0, &world->survey);
	fake_commit(&machine->host);
	return id;
}

static void end_run(struct machine *machine)
{
	machine->run = machine->written_periods = 0;
	marks_clear(&machine->unwritten);
	watch_periods_clear(&machine->periods);
}

static void restart(struct machine *machine, const struct bytes *backup)
{
	end_run(machine);
	fake_restart_as(&machine->host, machine->file, backup, machine->disk.host_id, machine->name);
}

/* Returns the address of a function that has not run before. */
static uint64_t new_hit(struct world *world, const struct machine *machine)
{
	assert_true(world->hit_count < FUNCTIONS - DEAD_FUNCTIONS);
	world->hits[world->hit_count].build = machine->disk.build;
	world->hits[world->hit_count].host_id = machine->disk.host_id[0];
	return (uint64_t)world->hit_count++ * FUNCTION_BYTES;
}

static void watch_for_an_hour(struct world *world, struct machine *machine, bool disk_is_full)
{
	int64_t start_ns = clock_of(world, machine);
	struct store *store = machine->host.store;

	machine->run = machine->run ?: ++world->runs;
	vec_push(&machine->unwritten, { new_hit(world, machine), MARK_PROBE, start_ns, start_ns });
	vec_push(&machine->periods, { start_ns, start_ns + HOUR, WATCH_ARMED, HOUR, 1, .roster = &world->roster });
	vec_push(&world->watched, *vec_last(&machine->periods));

	struct evidence_key key = { add_build(world, machine), machine->host.origin_id, EVIDENCE_PROBES, machine->run };
	store_begin(store, STORE_WRITE);
	store_add_marks(store, &key, &machine->unwritten);
	for (uint32_t i = machine->written_periods; i < machine->periods.count; i++)
		store_put_period(store, &key, i, &machine->periods.items[i]);
	if (disk_is_full)
		error_format(&store->failure, -ENOSPC, "the disk is full");
	if (store_end(store, &(struct error){ 0 }) < 0) {
		assert_true(disk_is_full);
		return;
	}
	vec_each(mark, &machine->unwritten)
		machine->disk.knows.hits[mark->vaddr / FUNCTION_BYTES] = KNOWN;
	machine->unwritten.count = 0;
	machine->written_periods = (uint32_t)machine->periods.count;
}

static void sample(struct world *world, struct machine *machine)
{
	struct fake_host *host = &machine->host;
	int64_t binary_id = add_build(world, machine);
	uint64_t vaddr = new_hit(world, machine);

	fake_window(host, clock_of(world, machine) + 1 + world->hit_count, MINUTE, 99);
	window_count(host->window, fake_series(host, binary_id, 0, NO_SUCH_PID, 1, "app"), COUNT_IP, vaddr + 1, 0, 1,
		     1000);
	fake_flush(host);
	machine->disk.knows.hits[vaddr / FUNCTION_BYTES] = PENDING;
}

static void distil(struct knowledge *knows)
{
	for (size_t i = 0; i < FUNCTIONS; i++)
		if (knows->hits[i] == PENDING)
			knows->hits[i] = KNOWN;
}

static void send_snapshot(struct world *world, const struct machine *machine, int64_t since_ns)
{
	struct sent sent = { snapshot(&machine->host, &(struct store_filter){ .since_ns = since_ns }, NULL),
			     machine->disk.knows };
	CLEANUP(store_freep) struct store *store = NULL;
	struct error err;

	fake_check(store_open_descriptor(sent.fd, "test", &store, &err), &err);
	distil(&sent.knows);
	/* Either it has nothing of the program, or all that ran. */
	if (!sql_run(store, "SELECT 1 FROM binary WHERE kind = 'file'"))
		sent.knows = (struct knowledge){ 0 };
	vec_push(&world->snapshots, sent);
}

static void take_snapshot(struct machine *machine, const struct sent *sent)
{
	struct knowledge *knows = &machine->disk.knows;

	store_begin(machine->host.store, STORE_WRITE);
	merge_into(machine->host.store, &sent->fd, 1);
	fake_commit(&machine->host);
	for (size_t i = 0; i < FUNCTIONS; i++) {
		reached.revived += knows->hits[i] == LOST && sent->knows.hits[i] == KNOWN;
		if (sent->knows.hits[i] == LOST)
			knows->lost_ns[i] = MIN(knows->lost_ns[i] ?: INT64_MAX, sent->knows.lost_ns[i]);
		knows->hits[i] = MAX(knows->hits[i], sent->knows.hits[i]);
	}
}

static void rearm(struct world *world, struct machine *machine)
{
	int64_t binary_id = add_build(world, machine);

	store_begin(machine->host.store, STORE_WRITE);
	store_restart_evidence(machine->host.store, binary_id, machine->host.origin_id, clock_of(world, machine));
	fake_commit(&machine->host);
	end_run(machine);
	for (size_t i = 0; i < world->hit_count; i++) {
		if (machine->disk.knows.hits[i] && world->hits[i].build == machine->disk.build &&
		    world->hits[i].host_id == machine->disk.host_id[0]) {
			machine->disk.knows.hits[i] = WITHDRAWN;
			reached.withdrawn++;
		}
	}
}

/* One build is seen under both names. */
static void rename_program(struct world *world, struct machine *machine)
{
	machine->disk.path = "/bin/app";
	add_build(world, machine);
	machine->disk.path = "/opt/server";
	add_build(world, machine);
}

/* A database that knows of no watched time has none that its hits qualify, and may forget the program outright. */
static void meet_the_cap(struct world *world, struct machine *machine)
{
	struct knowledge *knows = &machine->disk.knows;
	bool watched = fake_sql(&machine->host, "SELECT 1 FROM watch_period");
	int64_t now_ns = clock_of(world, machine) + HOUR;

	machine->host.config.max_bytes = KIB;
	fake_upkeep(&machine->host, now_ns);
	machine->host.config.max_bytes = GIB;
	for (size_t i = 0; i < world->hit_count; i++) {
		bool gone = knows->hits[i] == KNOWN && !find_build(machine, world->hits[i].build);

		reached.lost += gone && watched;
		if (!gone && knows->hits[i] != PENDING && knows->hits[i] != LOST)
			continue;
		knows->hits[i] = watched ? LOST : EXCUSED;
		knows->lost_ns[i] = MIN(knows->lost_ns[i] ?: INT64_MAX, now_ns - HOUR);
	}
	if (!watched && !streq(machine->disk.path, "/bin/app"))
		rename_program(world, machine);
}

static int64_t watched_since(const struct world *world, int64_t since_ns)
{
	int64_t sum_ns = 0;

	vec_each(period, &world->watched)
		sum_ns += MAX(period->end_ns - MAX(period->start_ns, since_ns), 0);
	return sum_ns;
}

/* Returns how many of the functions that never run are called never entered. */
static unsigned check_build(const struct world *world, const struct machine *machine, int64_t binary_id)
{
	json_auto_t *params = json_object();
	struct query query = { .store = machine->host.store, .params = params };
	CLEANUP(stored_binaries_clear) struct stored_binaries binary = { 0 };
	CLEANUP(covered_clear) struct covered covered = { 0 };
	CLEANUP(map_clear) struct map followed = { 0 };
	const struct knowledge *knows = &machine->disk.knows;
	unsigned dead = 0;
	struct error err;

	store_begin(query.store, STORE_READ);
	store_read_binary(query.store, binary_id, &binary);
	fake_check(covered_load(&query, binary.items, &(struct store_filter){ 0 }, LOAD_VERDICTS, &covered, &err),
		   &err);
	fake_check(builds_follow(&query, binary.items, &(struct store_filter){ 0 }, &covered, &followed, &err), &err);
	fake_commit(&machine->host);
	assert_int_equal(covered.coverage.verdicts.count, FUNCTIONS);
	for (size_t i = 0; i < FUNCTIONS; i++) {
		const struct verdict *verdict = &covered.coverage.verdicts.items[i];

		if ((knows->hits[i] == KNOWN || knows->hits[i] == PENDING) && verdict->state != COVERAGE_EXECUTED)
			fail_msg("f%zu ran in world %u, and is %s", i, world->number,
				 coverage_state_name(verdict->state));
		if (knows->hits[i] == LOST && verdict->state == COVERAGE_NEVER_ENTERED)
			assert_true(verdict->host_watched_ns <= watched_since(world, knows->lost_ns[i]));
		assert_true(verdict->samples <= 1);
		dead += i >= FUNCTIONS - DEAD_FUNCTIONS && verdict->state == COVERAGE_NEVER_ENTERED;
	}
	return dead;
}

static void meet_an_accident(struct world *world, struct machine *machine)
{
	uint64_t *seed = &world->seed;

	switch (pick(seed, 15)) {
	case 0:
		fake_back_up(&machine->host, &world->backup);
		world->backed_up = machine->disk;
		break;
	case 1: /* a restore, or a clone if the backup is another's */
		machine->disk = world->backed_up;
		machine->name[0] = pick(seed, 2) ? machine->name[0] : 'a';
		restart(machine, &world->backup);
		break;
	case 2:
		machine->name[0] = (char)('a' + pick(seed, 4));
		restart(machine, NULL);
		break;
	case 3:
		machine->clock_offset_ns = ((int64_t)pick(seed, 5) - 2) * 20 * HOUR;
		break;
	case 4:
	case 5:
		machine->disk.build = (machine->disk.build + 1) % BUILDS;
		end_run(machine);
		break;
	case 6:
		rename_program(world, machine);
		break;
	case 7:
		rearm(world, machine);
		break;
	case 8:
		meet_the_cap(world, machine);
		break;
	case 9:
		fake_update_evidence(&machine->host);
		distil(&machine->disk.knows);
		fake_upkeep(&machine->host, clock_of(world, machine) + HOUR);
		break;
	case 10:
		send_snapshot(world, machine, 0);
		break;
	case 11:
		send_snapshot(world, machine, clock_of(world, machine));
		break;
	default:
		if (world->snapshots.count)
			take_snapshot(machine, &world->snapshots.items[pick(seed, world->snapshots.count)]);
		break;
	}
}

static void live_a_step(struct world *world)
{
	struct machine *machine = &world->machines[pick(&world->seed, MACHINES)];

	if (machine == &world->machines[MACHINES - 1] || !pick(&world->seed, 4))
		sample(world, machine);
	else
		watch_for_an_hour(world, machine, !pick(&world->seed, 5));
	meet_an_accident(world, machine);
	world->now_ns += pick(&world->seed, 6) ? HOUR : NS_PER_DAY;

	int64_t binary_id = find_build(machine, pick(&world->seed, BUILDS)) ?: find_build(machine, machine->disk.build);
	if (binary_id)
		reached.dead += check_build(world, machine, binary_id) > 0;
}

/* After all that, an hour of plain watching finds the dead code, and all snapshots together forget nothing. */
static void settle(struct world *world)
{
	struct machine *watch_list = world->machines, *collector = &world->machines[MACHINES - 1];

	world->now_ns += 5 * NS_PER_DAY;
	restart(watch_list, NULL);
	watch_for_an_hour(world, watch_list, false);
	send_snapshot(world, watch_list, 0);
	vec_each(sent, &world->snapshots)
		take_snapshot(collector, sent);
	assert_int_equal(check_build(world, collector, find_build(collector, watch_list->disk.build)), DEAD_FUNCTIONS);
}

static void live(unsigned number)
{
	struct world world = { number, .seed = number, .now_ns = BOOT_NS + 3 * NS_PER_DAY };

	describe_program(&world);
	for (size_t i = 0; i < MACHINES; i++) {
		struct machine *machine = &world.machines[i];

		*machine = (struct machine){ .file = "/tmp/test_remembering.XXXXXX",
					     .name = { (char)('a' + i) },
					     .disk = { .path = "/bin/app", .host_id = { (char)('A' + i) } } };
		close(mkstemp(machine->file));
		fake_host_open_as(&machine->host, machine->file, machine->disk.host_id, machine->name);
	}
	fake_back_up(&world.machines->host, &world.backup);
	world.backed_up = world.machines->disk;
	for (int step = 0; step < STEPS; step++)
		live_a_step(&world);
	settle(&world);

	for (size_t i = 0; i < MACHINES; i++) {
		end_run(&world.machines[i]);
		fake_host_close(&world.machines[i].host);
		unlink(world.machines[i].file);
	}
	vec_each(sent, &world.snapshots)
		close(sent->fd);
	vec_clear(&world.snapshots);
	watch_periods_clear(&world.watched);
	bytes_clear(&world.backup);
	bytes_clear(&world.layout);
	bytes_clear(&world.survey);
	roster_clear(&world.roster);
	sites_clear(&world.sites);
}

/* PROFD_TEST_WORLDS asks for more of them. */
static void test_nothing_that_ran_turns_never_entered(void **state)
{
	const char *worlds = getenv("PROFD_TEST_WORLDS");

	for (unsigned number = 0; number < strtoul(worlds ?: "6", NULL, 10); number++)
		live(number);
	/* Here the cap drops counts that a clone still has to make evidence of. */
	live(110);
	assert_true(reached.dead && reached.lost && reached.withdrawn && reached.revived);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_nothing_that_ran_turns_never_entered),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
