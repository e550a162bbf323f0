/*
 * ninety_days DATABASE CPUS ADDRESSES RETENTION_DAYS MAX_MIB
 *
 * Stores 90 days of a fully busy host at 99 Hz under an injected clock, and exits with 3 if the files ever pass the cap
 * or a sample is unaccounted for. Each of 20 services has ADDRESSES addresses, hit by Zipf's law, and one is redeployed
 * each day. Drawing 49 billion samples one by one would take hours, so a window gets each address's expected count,
 * rounded at random; and only the last three hours come in windows of 10 s, the time before them in longer ones.
 */
#include <inttypes.h>

#include "common/base/text/quantity.h"
#include "tests/unit/fake_host.h"

#define SERVICES 20
#define DAYS 90

struct run {
	struct fake_host host;
	uint64_t cpus, addresses;
	double *shares;
	uint64_t draws, samples, peak_bytes;
	int32_t short_lived;
	int64_t upkeep_ns, detailed_upkeep_ns;
};

static double draw(struct run *run)
{
	return (double)(hash_word(++run->draws) >> 11) / 0x1p53;
}

static void count(struct run *run, struct series *series, uint64_t address, uint64_t samples)
{
	if (samples)
		window_count(run->host.window, series, COUNT_IP, address, 0, samples, samples * 10101010);
	run->samples += samples;
}

static void write_window(struct run *run, int64_t start_ns, int64_t length_ns)
{
	double samples = (double)run->cpus * 99 * (double)length_ns / 1e9 / SERVICES;
	unsigned day = (unsigned)((start_ns - BOOT_NS) / NS_PER_DAY);

	fake_window(&run->host, start_ns, length_ns, 99);
	for (unsigned service = 0; service < SERVICES; service++) {
		unsigned build = (day + service) / SERVICES * SERVICES + service;
		struct series *series = fake_series(&run->host, fake_binary(&run->host, build), 0,
						    NO_SUCH_PID + (int32_t)build, 1, "service");

		for (uint64_t i = 0; i < run->addresses; i++)
			count(run, series, i * 37, (uint64_t)(samples * run->shares[i] + draw(run)));
	}

	int64_t tool = fake_binary(&run->host, 9999);
	for (uint64_t i = 0; i < run->cpus; i++)
		count(run,
		      fake_series(&run->host, tool, 0, 2 * NO_SUCH_PID + run->short_lived++,
				  fake_ticks(start_ns + length_ns), "tool"),
		      (uint64_t)(draw(run) * 1e5), 1);
	fake_flush(&run->host);
}

static void keep_up(struct run *run, int64_t now_ns)
{
	uint64_t before = fake_disk(&run->host, "bytes");
	int64_t began_ns = clock_wall_ns();

	fake_upkeep(&run->host, now_ns);
	run->upkeep_ns = clock_wall_ns() - began_ns;
	run->peak_bytes = MAX(run->peak_bytes, MAX(before, fake_disk(&run->host, "bytes")));
}

static int report(struct run *run)
{
	struct fake_host *host = &run->host;
	uint64_t kept = (uint64_t)fake_sql(host, "SELECT count_sum(total) FROM chunk"),
		 dropped = fake_disk(host, "samples_dropped");
	bool complete = host->config.retention_ns < DAYS * NS_PER_DAY || kept + dropped == run->samples;

	printf("samples: %" PRIu64 " written, %" PRIu64 " kept, %" PRIu64 " dropped for the cap\n", run->samples, kept,
	       dropped);
	printf("kept: %" PRId64 " days, %" PRId64 " windows, %" PRId64 " processes of %d\n",
	       fake_sql(host, "SELECT count(DISTINCT day) FROM merge_unit"),
	       fake_sql(host, "SELECT count(*) FROM time_window"), fake_sql(host, "SELECT count(*) FROM process"),
	       run->short_lived);
	printf("disk: %s at the end, %s at most, cap %s\n", format_size(fake_disk(host, "bytes")).text,
	       format_size(run->peak_bytes).text, format_size(host->config.max_bytes).text);
	printf("upkeep in the last three hours: %s in all\n", format_duration(run->detailed_upkeep_ns).text);
	return complete && run->peak_bytes <= host->config.max_bytes ? 0 : 3;
}

int main(int argc, char **argv)
{
	const int64_t end_ns = BOOT_NS + DAYS * NS_PER_DAY;
	struct run run = { 0 };
	double sum = 0;

	if (argc != 6) {
		log_line("usage: ninety_days DATABASE CPUS ADDRESSES RETENTION_DAYS MAX_MIB");
		return 2;
	}
	fake_host_open(&run.host, argv[1]);
	run.cpus = strtoull(argv[2], NULL, 10);
	run.addresses = strtoull(argv[3], NULL, 10);
	run.host.config.retention_ns = strtoll(argv[4], NULL, 10) * NS_PER_DAY;
	run.host.config.max_bytes = strtoull(argv[5], NULL, 10) * MIB;
	run.shares = xcalloc(run.addresses, sizeof(*run.shares));
	for (uint64_t i = 0; i < run.addresses; i++)
		sum += 1 / (double)(i + 1);
	for (uint64_t i = 0; i < run.addresses; i++)
		run.shares[i] = 1 / (double)(i + 1) / sum;

	for (int64_t now_ns = BOOT_NS; now_ns < end_ns;) {
		int64_t left_ns = end_ns - now_ns;
		int64_t length_ns = left_ns > NS_PER_DAY ? 6 * HOUR : left_ns > 3 * HOUR ? HOUR : 10 * NS_PER_SECOND;

		write_window(&run, now_ns, length_ns);
		now_ns += length_ns;
		if (now_ns % (2 * MINUTE))
			continue;
		keep_up(&run, now_ns);
		run.detailed_upkeep_ns += length_ns < HOUR ? run.upkeep_ns : 0;
	}

	int status = report(&run);
	fake_host_close(&run.host);
	free(run.shares);
	return status;
}
