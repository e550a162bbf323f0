/*
 * make_snapshots FOLDER HOSTS [kernel | FUNCTIONS]: writes a snapshot of yesterday for each host of a made-up fleet.
 * Each watches one program, and samples it and its libraries in four processes. With `kernel`, each also has its own
 * kernel. FUNCTIONS makes the program that large, by adding code that runs nowhere.
 */
#include <fcntl.h>

#include "analysis/binary/survey/stages.h"
#include "store/catalog.h"
#include "store/counts/chunk.h"
#include "store/evidence/evidence.h"
#include "store/evidence/sightings.h"
#include "store/evidence/surveys.h"
#include "store/sql.h"

#define FUNCTION_BYTES 256
#define SAMPLED_EVERY 32 /* bytes: the hosts share their hot instructions */
#define WINDOWS 4	 /* a day, once rolled up */
#define PROCESSES 4
#define LIBRARIES 10
#define USED_FUNCTIONS 20000 /* those of the program that may run */
#define FILE_FUNCTIONS 50
#define DEAD_EVERY 10 /* every tenth function runs nowhere */

struct model {
	char *path;
	enum binary_kind kind;
	uint64_t functions, addresses; /* the latter in each chunk */
	struct bytes layout, survey;
};

struct host {
	struct store *store;
	unsigned number;
	int64_t origin_id, day;
	unsigned short seed[3];
};

static struct model make_model(char *path, enum binary_kind kind, uint64_t functions, uint64_t addresses)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(survey_clear) struct survey survey = { 0 };
	struct model model = { path, kind, functions, addresses };

	for (uint64_t i = 0; i < functions; i++) {
		CLEANUP(freep)
		char *name = xasprintf("module%03x_handle_%08x", (unsigned)i / FILE_FUNCTIONS,
				       (unsigned)hash_word(hash_text(path) + i));

		vec_push(&layout->functions, { i * FUNCTION_BYTES, FUNCTION_BYTES, layout_add_string(layout, name) });
	}
	layout_encode(layout, &model.layout);
	survey_from_layout(layout, &survey);
	survey.has_symbols = survey.has_dwarf = true;
	for (uint32_t i = 0, file = 0; i < functions; i++) {
		struct surveyed_function *function = &survey.functions.items[i];

		if (i % FILE_FUNCTIONS == 0) {
			CLEANUP(freep) char *name = xasprintf("/src/part%u/module%x.c", i / 5000, i / FILE_FUNCTIONS);

			file = string_table_add(&survey.strings, name, strlen(name));
		}
		function->obstacle = OBSTACLE_NONE;
		function->flags = SURVEYED_HAS_DWARF;
		function->file = file;
		function->line = function->last_line = 1 + i % FILE_FUNCTIONS;
	}
	survey_encode(&survey, &model.survey);
	return model;
}

/* Returns its samples. */
static uint64_t add_chunk(struct host *host, const struct model *model, int64_t unit_id, int number)
{
	CLEANUP(counts_clear) struct counts counts = { 0 };
	CLEANUP(bytes_clear) struct bytes data = { 0 };
	uint64_t size = (model->kind == BINARY_FILE ? MIN(model->functions, USED_FUNCTIONS) : model->functions) *
			FUNCTION_BYTES;
	uint64_t stride = 2 * size / model->addresses / SAMPLED_EVERY;

	for (uint64_t offset = 0; (offset += SAMPLED_EVERY * (1 + (uint64_t)nrand48(host->seed) % stride)) < size;)
		if (offset / FUNCTION_BYTES % DEAD_EVERY)
			vec_push(&counts,
				 { .from = offset, .count = 1 + 1000 / (1 + (uint64_t)nrand48(host->seed) % 1000) });
	chunk_encode(COUNT_IP, &counts, &data);

	uint64_t total = counts_total(&counts);
	sql_run(host->store,
		"INSERT INTO chunk (unit_id, window_id, process_id, kind, total, period, data)"
		" VALUES (?1, ?2, ?3, 0, ?4, ?4 * 10101010, ?5)",
		sql_int(unit_id), sql_int(1 + number / PROCESSES), sql_int(1 + number % PROCESSES), sql_uint(total),
		sql_blob(data.items, data.count));
	return total;
}

static void add_evidence(struct host *host, const struct model *model, int64_t id, enum evidence_source source)
{
	int64_t start_ns = host->day * NS_PER_DAY, end_ns = start_ns + NS_PER_DAY;
	bool probes = source == EVIDENCE_PROBES;
	struct evidence_key key = { id, host->origin_id, source, probes };
	CLEANUP(marks_clear) struct marks marks = { 0 };
	CLEANUP(sites_clear) struct sites sites = { 0 };

	for (uint64_t i = 0; i < model->functions; i++) {
		int64_t ran_ns = start_ns + nrand48(host->seed) % 86000000 * NS_PER_MS;

		vec_push(&sites, { i * FUNCTION_BYTES, i * FUNCTION_BYTES, SITE_ENTRY });
		if (i < USED_FUNCTIONS && i % DEAD_EVERY && nrand48(host->seed) % 4 && (probes || i < model->addresses))
			vec_push(&marks,
				 { i * FUNCTION_BYTES, probes ? MARK_PROBE : MARK_SAMPLE, ran_ns, ran_ns, !probes });
	}
	if (!probes) {
		store_put_sample_marks(host->store, &key, &marks, end_ns);
		return;
	}

	CLEANUP(roster_clear) struct roster roster = roster_over(&sites);
	for (size_t i = 0; i < sites.count; i++)
		bitmap_set(&roster.armed, i);
	store_add_marks(host->store, &key, &marks);
	store_put_period(
		host->store, &key, 0,
		&(struct watch_period){ start_ns, end_ns, WATCH_ARMED, NS_PER_DAY, PROCESSES, .roster = &roster });
	store_offer_survey(host->store, id, 0, &model->survey);
}

static void add_binary(struct host *host, const struct model *model, bool watched)
{
	bool kernel = model->kind == BINARY_KERNEL;
	CLEANUP(freep)
	char *hash = xasprintf("%064llx", (unsigned long long)hash_bytes(model->path, strlen(model->path)) +
						  (kernel ? host->number : 0));
	CLEANUP(freep) char *identity = binary_identity("", hash);
	int64_t id =
		store_add_binary(host->store, &(struct binary_record){ model->kind, identity, "", hash, model->path });
	int64_t unit_id = sql_run(host->store,
				  "INSERT INTO merge_unit (origin_id, binary_id, event_id, day, version, samples)"
				  " VALUES (?1, ?2, ?3, ?4, 9000, 0) RETURNING id",
				  sql_int(host->origin_id), sql_int(id), sql_int(store_event(host->store, "cpu-clock")),
				  sql_int(host->day));
	uint64_t samples = 0;

	store_offer_layout(host->store, id, NAMES_SYMTAB, 0, &model->layout);
	for (int i = 0; i < WINDOWS * PROCESSES; i++)
		samples += add_chunk(host, model, unit_id, i);
	sql_run(host->store, "UPDATE merge_unit SET samples = ?2 WHERE id = ?1", sql_int(unit_id), sql_uint(samples));
	if (!kernel)
		add_evidence(host, model, id, EVIDENCE_SAMPLES);
	if (watched)
		add_evidence(host, model, id, EVIDENCE_PROBES);
}

static int write_host(const char *folder, unsigned number, const struct model *models, size_t count, struct error *err)
{
	CLEANUP(freep) char *name = xasprintf("host%04u", number), *path = xasprintf("%s/%s.snapshot", folder, name);
	CLEANUP(closep) int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	CLEANUP(store_freep) struct store *store = NULL;

	if (fd < 0)
		return error_set(err, -errno, "cannot create %s: %m", path);
	if (store_create_in(fd, path, &store, err) < 0)
		return err->code;
	store_begin(store, STORE_WRITE);

	struct host host = { store,
			     number,
			     store_own_origin(store, name, name),
			     clock_wall_ns() / NS_PER_DAY - 1,
			     { 1, (unsigned short)number } };
	for (int i = 0; i < WINDOWS; i++)
		sql_run(store,
			"INSERT INTO time_window (origin_id, start_ns, end_ns, frequency_hz) VALUES (?1, ?2, ?2 + ?3, "
			"99)",
			sql_int(host.origin_id), sql_int(host.day * NS_PER_DAY + i * (NS_PER_DAY / WINDOWS)),
			sql_int(NS_PER_DAY / WINDOWS));
	for (int i = 0; i < PROCESSES; i++)
		sql_run(store,
			"INSERT INTO process (origin_id, boot_id, pid, start_ticks, comm, executable, executable_id)"
			" VALUES (?1, 'boot', ?2, 1, 'server', ?3, 1)",
			sql_int(host.origin_id), sql_int(100 + i), sql_text(models->path));
	for (size_t i = 0; i < count; i++)
		add_binary(&host, &models[i], i == 0);
	if (store_end(store, err) < 0)
		return err->code;

	int r = seal_append(fd);
	return r < 0 ? error_set(err, r, "cannot write %s: %m", path) : 0;
}

int main(int argc, char **argv)
{
	static struct model models[LIBRARIES + 2];
	size_t count = 0;
	struct error err;

	if (argc < 3) {
		log_line("usage: make_snapshots FOLDER HOSTS [kernel | FUNCTIONS]");
		return 2;
	}

	uint64_t functions = argc > 3 ? strtoull(argv[3], NULL, 10) : 0;

	models[count++] = make_model(xstrdup("/usr/bin/server"), BINARY_FILE, MAX(functions, USED_FUNCTIONS), 8000);
	while (count <= LIBRARIES) {
		models[count] = make_model(xasprintf("/usr/lib/libpart%zu.so", count), BINARY_FILE, 2000, 300);
		count++;
	}
	if (argc > 3 && !functions)
		models[count++] = make_model(xstrdup("[kernel]"), BINARY_KERNEL, 80000, 2000);
	for (unsigned host = 0; host < strtoul(argv[2], NULL, 10); host++) {
		if (write_host(argv[1], host, models, count, &err) < 0) {
			log_line("%s", err.message);
			return 1;
		}
	}
	return 0;
}
