/* A made-up binary of eight functions, and the evidence on it. */
#pragma once

#include "tests/unit/test.h"

#include "analysis/coverage/deadcode/sufficiency.h"
#include "tests/unit/pool.h"
#include "worker/coverage/describe.h"

#define HOUR (3600 * NS_PER_SECOND)
#define T(hours) ((1000 + (hours)) * HOUR)
#define ADDRESS(position) (0x1000 + 0x10 * (uint64_t)(position))
#define FUNCTIONS 8

struct world {
	struct survey survey;
	struct evidence_list evidence;
	struct coverage coverage;
};

static inline int make_world(void **state)
{
	struct world *world = *state = xcalloc(1, sizeof(*world));

	world->survey = (struct survey){ .has_symbols = true, .has_dwarf = true };
	bytes_append(&world->survey.strings, "", 1);
	for (uint32_t i = 0; i < FUNCTIONS; i++)
		vec_push(&world->survey.functions,
			 (struct surveyed_function){
				 .vaddr = ADDRESS(i), .size = 0x10, .leader = i, .flags = SURVEYED_HAS_DWARF });
	return 0;
}

static inline int free_world(void **state)
{
	struct world *world = *state;

	coverage_clear(&world->coverage);
	evidence_list_clear(&world->evidence);
	survey_clear(&world->survey);
	free(world);
	return 0;
}

/* Marks and periods go to the latest record. */
static inline void add_record(struct world *world, enum evidence_source source, const char *host)
{
	vec_push(&world->evidence,
		 (struct evidence){ .source = source, .host_id = xstrdup(host), .host_name = xstrdup(host) });
}

static inline void add_period(struct world *world, struct watch_period period)
{
	vec_push(&vec_last(&world->evidence)->periods, period);
}

static inline void set_mark(struct world *world, uint32_t position, uint8_t kinds, int64_t time_ns)
{
	struct marks *marks = &vec_last(&world->evidence)->marks;

	vec_push(marks, (struct mark){ ADDRESS(position), kinds, time_ns, time_ns, kinds == MARK_SAMPLE });
	marks_normalize(marks);
}

/* One period of the latest record, loaded throughout. The letters are those of pool_roster(). */
static inline struct watch_period *add_armed(struct world *world, const char *letters, int from, int to)
{
	add_period(world, (struct watch_period){ T(from), T(to), WATCH_ARMED, (to - from) * HOUR, 1,
						 .roster = pool_roster(&world->evidence, ADDRESS(0), letters) });
	return vec_last(&vec_last(&world->evidence)->periods);
}

static inline void add_state(struct world *world, enum watch_state state, int from, int to)
{
	add_period(world, (struct watch_period){ T(from), T(to), state });
}

/* A run that arms the functions whose bits are set. */
static inline struct watch_period *watch(struct world *world, const char *host, unsigned armed, int from, int to)
{
	char letters[FUNCTIONS + 1] = "";

	for (uint32_t i = 0; i < FUNCTIONS; i++)
		letters[i] = armed >> i & 1 ? '.' : ' ';
	add_record(world, EVIDENCE_PROBES, host);
	return add_armed(world, letters, from, to);
}

static inline void inline_into(struct world *world, uint32_t guest, uint32_t host)
{
	world->survey.functions.items[guest].first_host = (uint32_t)world->survey.hosts.count;
	world->survey.functions.items[guest].host_count = 1;
	vec_push(&world->survey.hosts, host);
}

/* A letter for each verdict: eXecuted, Never entered, Inlined, Maybe inlined, unseen (?) or unwatchable (-). */
static inline const char *judge_within(struct world *world, int64_t since_ns, int64_t until_ns)
{
	CLEANUP(evidence_list_clear) struct evidence_list pooled = pool_evidence(&world->evidence);
	static char letters[2 * FUNCTIONS];
	size_t count = 0;

	coverage_clear(&world->coverage);
	coverage_judge(&world->survey, &pooled, since_ns, until_ns, &world->coverage);
	vec_each(verdict, &world->coverage.verdicts)
		letters[count++] = "XNI?-M"[verdict->maybe ? COVERAGE_STATES : verdict->state];
	letters[count] = 0;
	return letters;
}

static inline const char *judge(struct world *world)
{
	return judge_within(world, 0, 0);
}

static inline bool has_caveat(const struct world *world, const char *part)
{
	vec_each(caveat, &world->coverage.observed.caveats)
		if (strstr(*caveat, part))
			return true;
	return false;
}

static inline int64_t hours_of(const struct world *world, size_t position)
{
	return world->coverage.verdicts.items[position].watched_ns / HOUR;
}

static inline uint64_t blind_hours(const struct world *world, const char *key)
{
	json_auto_t *described = observed_describe(&world->coverage);

	return json_get_count(json_object_get(described, "blind"), key) / HOUR;
}

static inline uint64_t observed(const struct world *world, const char *key)
{
	json_auto_t *described = observed_describe(&world->coverage);

	return json_get_count(described, key);
}

static inline const char *restart_cause(const struct world *world)
{
	const struct count_restart *restart = &world->coverage.observed.restart;

	return restart->time_ns ? blind_cause_name(restart->cause) : "";
}

static inline void assert_status(const struct world *world, int min_hours, enum sufficiency_status status,
				 const char *part)
{
	struct sufficiency found =
		sufficiency_of(&world->coverage, (struct source_use[FUNCTIONS]){ 0 }, min_hours * HOUR);
	CLEANUP(freep) char *message = found.message ?: xstrdup("");

	assert_int_equal(found.status, status);
	assert_contains(message, part);
}

#define WORLD_TEST(test) cmocka_unit_test_setup_teardown(test, make_world, free_world)
