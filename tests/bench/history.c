/*
 * history DATABASE CPUS HOURS
 *
 * Adds a process that kept CPUS busy for the last HOURS at 99 Hz, and prints its PID. It ran the code of the IP samples
 * that the database already holds, in the same shares. Its windows are written and rolled up as the daemon's are; to
 * save time, only those of the last two or three hours are 10 s long to begin with.
 */
#include "store/counts/read.h"
#include "tests/unit/fake_host.h"

#define FREQUENCY_HZ 99

struct code {
	int64_t binary_id;
	struct profile profile;
};

struct model {
	VEC(struct code) binaries;
	uint64_t samples;
};

static struct model read_model(const struct fake_host *host)
{
	CLEANUP(stored_binaries_clear) struct stored_binaries stored = { 0 };
	struct model model = { 0 };

	store_begin(host->store, STORE_READ);
	store_read_binaries(host->store, &(struct store_filter){ 0 }, &stored);
	vec_each(binary, &stored) {
		struct code code = { .binary_id = binary->id };

		store_read_profile(host->store, &(struct store_filter){ .binary_id = binary->id }, &code.profile);
		model.samples += counts_total(&code.profile.kinds[COUNT_IP]);
		vec_push(&model.binaries, code);
	}
	fake_commit(host);
	return model;
}

/* Each address gets its expected count, rounded up or down at random. */
static void add_window(struct fake_host *host, const struct model *model, double cpus, int64_t start_ns,
		       int64_t length_ns)
{
	double scale = cpus * FREQUENCY_HZ * (double)length_ns / 1e9 / (double)model->samples;

	fake_window(host, start_ns, length_ns, FREQUENCY_HZ);
	vec_each(code, &model->binaries) {
		struct series *series = NULL;

		vec_each(entry, &code->profile.kinds[COUNT_IP]) {
			uint32_t chance = (uint32_t)hash_word((uint64_t)start_ns + entry->from);
			uint64_t count = (uint64_t)((double)entry->count * scale + chance / 0x1p32);

			if (!count)
				continue;
			if (!series)
				series = fake_series(host, code->binary_id, 0, NO_SUCH_PID, 1, "service");
			window_count(host->window, series, COUNT_IP, entry->from, 0, count,
				     count * (NS_PER_SECOND / FREQUENCY_HZ));
		}
	}
	fake_flush(host);
}

int main(int argc, char **argv)
{
	const int64_t flush_ns = 10 * NS_PER_SECOND, end_ns = clock_wall_ns() / flush_ns * flush_ns;
	struct fake_host host;

	if (argc != 4) {
		log_line("usage: history DATABASE CPUS HOURS");
		return 2;
	}
	fake_host_open(&host, argv[1]);
	host.config.retention_ns = end_ns; /* the samples that are there may be old */

	struct model model = read_model(&host);

	/* Counts of a binary that has a layout are not rolled up until a worker has made evidence of them. */
	fake_sql(&host, "CREATE TABLE set_aside AS SELECT * FROM layout");
	fake_sql(&host, "DELETE FROM layout");
	for (int64_t now_ns = (end_ns / HOUR - strtoll(argv[3], NULL, 10)) * HOUR; now_ns < end_ns;) {
		int64_t length_ns = end_ns - now_ns > 3 * HOUR ? HOUR : flush_ns;

		add_window(&host, &model, strtod(argv[2], NULL), now_ns, length_ns);
		now_ns += length_ns;
		if (now_ns % (6 * HOUR) == 0 || now_ns == end_ns)
			fake_upkeep(&host, now_ns);
	}
	fake_sql(&host, "INSERT INTO layout SELECT * FROM set_aside");
	fake_sql(&host, "DROP TABLE set_aside");

	printf("%d\n", NO_SUCH_PID);
	vec_each(code, &model.binaries)
		profile_clear(&code->profile);
	vec_clear(&model.binaries);
	fake_host_close(&host);
	return 0;
}
