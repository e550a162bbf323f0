#include "daemon/ingest/jit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "collector/live/jit_files.h"
#include "common/base/text/text.h"
#include "store/catalog.h"
#include "store/counts/read.h"

#define MAX_PROGRAMS 4096
/* What the workers remember of all processes. */
#define MAX_PROGRESS_BYTES (64 * MIB)
/* After this, the rest of a window is stored without names. */
#define WINDOW_PATIENCE_NS (5 * NS_PER_SECOND)
#define REST_NS (600 * NS_PER_SECOND)

struct program {
	uint64_t table;			 /* random: no other database may add names to the same binary */
	int64_t began_ns, rest_until_ns; /* monotonic */
	uint64_t late_slots;
	bool full;
};

/* A process whose file has been found. */
struct follower {
	uint64_t key, program_key;
	char *path; /* of its JIT binary */
	int64_t uid;
	int progress_fd;
	uint64_t progress_bytes;
	uint64_t waiting_at; /* 0, or 1 + the size of its file when slots were left without names */
	int64_t rest_until_ns;

	/* For one window. */
	VEC(size_t) series; /* positions */
	int round_fd;
	uint64_t growths, file_size;
};

DEFINE_VEC(followers, struct follower *)

struct jit_namer {
	struct examiner examiner;
	struct jit_files *files;
	struct store *store;
	struct map programs, followers;
	uint64_t progress_bytes;
};

/* The processes of one program, which one worker takes in turn. */
struct turn {
	struct jit_namer *namer;
	struct window *window;
	struct program *program;
	struct follower **first, **next, **end;
};

struct jit_namer *jit_namer_new(struct examiner examiner, struct jit_files *files, struct store *store)
{
	struct jit_namer *namer = xcalloc(1, sizeof(*namer));

	*namer = (struct jit_namer){ examiner, files, store };
	return namer;
}

static void forget_progress(struct jit_namer *namer, struct follower *follower)
{
	closep(&follower->progress_fd);
	namer->progress_bytes -= follower->progress_bytes;
	follower->progress_bytes = follower->waiting_at = 0;
}

static void follower_free(struct jit_namer *namer, struct follower *follower)
{
	forget_progress(namer, follower);
	vec_clear(&follower->series);
	free(follower->path);
	free(follower);
}

static void forget_programs(struct jit_namer *namer)
{
	map_each(slot, &namer->programs)
		free(slot->value);
	map_clear(&namer->programs);
}

void jit_namer_free(struct jit_namer *namer)
{
	map_each(slot, &namer->followers)
		follower_free(namer, slot->value);
	map_clear(&namer->followers);
	forget_programs(namer);
	free(namer);
}

/* NULL if the process has no file. */
static struct follower *follow(struct jit_namer *namer, const struct series *series)
{
	const uint64_t key = jit_files_key(series->process);
	struct follower *follower = map_get(&namer->followers, key);
	CLEANUP(jit_file_clear) struct jit_file file = { -1 };

	if (follower || !jit_files_open(namer->files, key, &file))
		return follower;

	char *path = xasprintf("[jit] %s", series->executable ? text_basename(series->executable->path) : series->comm);
	follower = xcalloc(1, sizeof(*follower));
	*follower = (struct follower){ key, hash_text(path) + (uint64_t)file.uid, path, file.uid, -1, .round_fd = -1 };
	map_put(&namer->followers, key, follower);
	return follower;
}

static bool has_late_names(struct jit_namer *namer, const struct follower *follower)
{
	CLEANUP(jit_file_clear) struct jit_file file = { -1 };

	return follower->waiting_at && jit_files_open(namer->files, follower->key, &file) &&
	       (file.ended || vec_last(&file.growths)->size + 1 != follower->waiting_at);
}

static bool offer_process(const struct turn *turn, struct follower *follower, struct fd_list *fds)
{
	CLEANUP(jit_file_clear) struct jit_file file = { -1 };
	CLEANUP(bytes_clear) struct bytes data = { 0 };

	if (!jit_files_open(turn->namer->files, follower->key, &file))
		return false;

	const int64_t now_ns = clock_monotonic_ns();
	struct jit_round round = {
		.format = file.format,
		.until_ns = (uint64_t)(now_ns - MAX(clock_wall_ns() - turn->window->end_ns, 0)),
		.now_ns = (uint64_t)(now_ns + NS_PER_SECOND),
		.ended = file.ended,
		.table = turn->program->table,
		.growths = file.growths.count,
	};
	vec_each(position, &follower->series)
		round.samples += turn->window->series.items[*position]->jit.count;
	bytes_append(&data, &round, sizeof(round));
	bytes_append(&data, file.growths.items, file.growths.count * sizeof(struct jit_growth));
	vec_each(position, &follower->series) {
		const struct jit_samples *samples = &turn->window->series.items[*position]->jit;

		bytes_append(&data, samples->items, samples->count * sizeof(struct jit_sample));
	}
	follower->growths = file.growths.count;
	follower->file_size = vec_last(&file.growths)->size;
	if (follower->progress_fd < 0)
		follower->progress_fd = memory_file(NULL, 0);
	if (follower->progress_fd < 0 || (follower->round_fd = memory_file(data.items, data.count)) < 0)
		return false;
	vec_push(fds, TAKE_FD(file.fd));
	vec_push(fds, fcntl(follower->progress_fd, F_DUPFD_CLOEXEC, 0));
	vec_push(fds, fcntl(follower->round_fd, F_DUPFD_CLOEXEC, 0));
	return true;
}

static void offer_next(void *context, const json_t *want, struct fd_list *fds)
{
	struct turn *turn = context;

	while (turn->next < turn->end && !offer_process(turn, *turn->next++, fds))
		continue;
}

/* Takes only the slots from the worker: the numbers of samples and their periods stay ours. */
static void take_answer(const struct turn *turn, struct follower *follower, int64_t binary_id, struct binding *bindings)
{
	struct jit_namer *namer = turn->namer;
	uint64_t offset = sizeof(struct jit_round) + follower->growths * sizeof(struct jit_growth);
	struct jit_round round;
	struct stat status;

	if (pread_all(follower->round_fd, &round, sizeof(round), 0) < 0 || fstat(follower->progress_fd, &status) < 0)
		return;
	vec_each(position, &follower->series) {
		struct series *series = turn->window->series.items[*position];
		CLEANUP(freep) struct jit_sample *named = xcalloc(series->jit.count, sizeof(*named));

		if (pread_all(follower->round_fd, named, series->jit.count * sizeof(*named), offset) < 0)
			break;
		offset += series->jit.count * sizeof(*named);
		for (size_t i = 0; i < series->jit.count; i++)
			series->jit.items[i].address = named[i].address;
		series_count_by_slot(series);
		bindings[*position] = (struct binding){ binary_id };
	}
	follower->waiting_at = round.waiting ? follower->file_size + 1 : 0;
	namer->progress_bytes += (uint64_t)status.st_size - follower->progress_bytes;
	follower->progress_bytes = (uint64_t)status.st_size;
}

/* A full table is followed by a new one at most once a day, which bounds what a program can add to the database. */
static int read_names(struct store *store, struct program *program, struct bytes *stored, struct error *err)
{
	CLEANUP(freep) char *identity = xasprintf("jit:%016" PRIx64, program->table);
	const int64_t now_ns = clock_monotonic_ns();

	store_begin(store, STORE_READ);
	if (!program->full || now_ns - program->began_ns < NS_PER_DAY)
		store_read_layout(store, store_find_binary(store, identity), stored);
	if (store_end(store, err) < 0)
		return err->code;
	if (stored->count)
		return 0;
	*program = (struct program){ .began_ns = now_ns };
	if (getrandom(&program->table, sizeof(program->table), GRND_NONBLOCK) < 0)
		program->table = hash_word((uint64_t)clock_wall_ns());
	return 0;
}

static int name_program(struct turn *turn, struct binding *bindings, struct error *err)
{
	struct store *store = turn->namer->store;
	struct program *program = turn->program;
	const struct follower *first = *turn->first;
	CLEANUP(bytes_clear) struct bytes stored = { 0 }, layout = { 0 };
	json_auto_t *result = NULL;

	if (read_names(store, program, &stored, err) < 0)
		return err->code;

	json_auto_t *params = json_pack("{so}", "late_slots", json_count(program->late_slots));
	CLEANUP(closep) int stored_fd = memory_file(stored.items, stored.count);
	const struct worker_request request = {
		.method = METHOD_NAME_JIT,
		.params = params,
		.files = &(struct fd_list){ &stored_fd, 1 },
		.cancel_fd = -1,
		.outputs = { &layout },
		.provide = offer_next,
		.context = turn,
	};
	if (worker_ask(&turn->namer->examiner.worker, &request, &result, err) < 0) {
		log_line("no names for %s: %s", first->path, err->message);
		program->rest_until_ns = err->code == -ETIMEDOUT ? clock_monotonic_ns() + REST_NS : 0;
		for (struct follower **follower = turn->first; follower < turn->next; follower++)
			forget_progress(turn->namer, *follower);
		return 0;
	}
	program->late_slots = json_get_count(result, "late_slots");
	program->full |= json_get_bool(result, "full");

	CLEANUP(freep) char *identity = xasprintf("jit:%016" PRIx64, program->table);
	store_begin(store, STORE_WRITE);

	const int64_t id = store_add_binary(store, &(struct binary_record){ BINARY_ANONYMOUS, identity, "",
									    identity + strlen("jit:"), first->path });
	if (layout.count)
		store_offer_layout(store, id, NAMES_SYMTAB, first->uid, &layout);
	if (store_end(store, err) < 0)
		return err->code;
	for (struct follower **follower = turn->first; follower < turn->next; follower++)
		take_answer(turn, *follower, id, bindings);
	return 0;
}

static int compare_programs(const void *left, const void *right)
{
	const struct follower *a = *(struct follower *const *)left, *b = *(struct follower *const *)right;

	return COMPARE(a->uid, b->uid) ?: COMPARE(a->program_key, b->program_key);
}

static int name_all(struct jit_namer *namer, struct followers *due, struct window *window, struct binding *bindings,
		    struct error *err)
{
	const int64_t deadline_ns = clock_monotonic_ns() + WINDOW_PATIENCE_NS;

	vec_sort(due, compare_programs);
	for (size_t first = 0, end = 0; first < due->count && clock_monotonic_ns() < deadline_ns; first = end) {
		const uint64_t key = due->items[first]->program_key;

		while (end < due->count && compare_programs(&due->items[first], &due->items[end]) == 0)
			end++;
		if (!map_get(&namer->programs, key))
			map_put(&namer->programs, key, xcalloc(1, sizeof(struct program)));

		struct turn turn = {
			namer,
			window,
			map_get(&namer->programs, key),
			due->items + first,
			due->items + first,
			due->items + end,
		};
		if (turn.program->rest_until_ns <= clock_monotonic_ns() && name_program(&turn, bindings, err) < 0)
			return err->code;
	}
	return 0;
}

/* Drops the processes that are gone. Over the limit, the one that takes the most memory goes without names for a while.
 */
static void tidy(struct jit_namer *namer)
{
	CLEANUP(followers_clear) struct followers gone = { 0 };

	map_each(slot, &namer->followers) {
		struct follower *follower = slot->value;

		closep(&follower->round_fd);
		follower->series.count = 0;
		if (!jit_files_knows(namer->files, follower->key))
			vec_push(&gone, follower);
	}
	vec_each(follower, &gone)
		follower_free(namer, map_remove(&namer->followers, (*follower)->key));
	while (namer->progress_bytes > MAX_PROGRESS_BYTES) {
		struct follower *largest = NULL;

		map_each(slot, &namer->followers)
			if (!largest || ((struct follower *)slot->value)->progress_bytes > largest->progress_bytes)
				largest = slot->value;
		if (!largest)
			break;
		forget_progress(namer, largest);
		largest->rest_until_ns = clock_monotonic_ns() + REST_NS;
	}
	if (namer->programs.count > MAX_PROGRAMS)
		forget_programs(namer);
}

int jit_namer_bind(struct jit_namer *namer, struct window *window, struct binding *bindings, struct error *err)
{
	CLEANUP(followers_clear) struct followers due = { 0 };

	for (size_t i = 0; i < window->series.count; i++) {
		const struct series *series = window->series.items[i];
		struct follower *follower = bindings[i].addressless && series->jit.count ? follow(namer, series) : NULL;

		if (follower)
			vec_push(&follower->series, i);
	}
	map_each(slot, &namer->followers) {
		struct follower *follower = slot->value;

		if (follower->rest_until_ns <= clock_monotonic_ns() &&
		    (follower->series.count || has_late_names(namer, follower)))
			vec_push(&due, follower);
	}

	const int r = name_all(namer, &due, window, bindings, err);
	tidy(namer);
	return r;
}
