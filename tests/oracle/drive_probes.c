/*
 * drive_probes FILE STARTER [OFFSET COUNT STRIDE]: arms evenly spaced probes, then answers each line of input with one
 * line of JSON. "disarm" lifts them first. Without arguments it only checks that probes can be set, and with FILE alone
 * it deletes what a killed run on that file has left in tracefs.
 */
#include <fcntl.h>
#include <inttypes.h>

#include "collector/probes/probe_set.h"

static void print_positions(const struct probe_set *set, size_t count, const char *name, enum probe_state state)
{
	const char *comma = "";

	printf("\"%s\":[", name);
	for (size_t i = 0; i < count; i++) {
		int64_t hit_ns = 0;

		if (probe_set_state(set, i, &hit_ns) != state)
			continue;
		printf("%s[%zu,%" PRId64 "]", comma, i, hit_ns);
		comma = ",";
	}
	printf("],");
}

static void print_state(struct probe_set *set, size_t count)
{
	const struct probe_counts counts = probe_set_counts(set);
	const char *comma = "";
	struct error err = { 0 };
	int64_t since_ns = 0;

	printf("{");
	print_positions(set, count, "hit", PROBE_HIT);
	print_positions(set, count, "refused", PROBE_REFUSED);
	printf("\"started\":[");
	for (struct probe_event start; probe_set_next_event(set, &start);) {
		/* Any debugger on the host makes one. */
		if (start.kind == PROBE_EVENT_ATTACH)
			continue;
		printf("%s[%d,%" PRId64 "]", comma, start.pid, start.time_ns);
		comma = ",";
	}
	probe_set_failure(set, &since_ns, &err);
	printf("],\"hits\":%" PRIu64 ",\"traps\":%" PRIu64 ",\"starts\":%" PRIu64 ",\"armed\":%" PRIu64
	       ",\"failure\":\"%s\",\"since_ns\":%" PRId64 "}\n",
	       counts.hits, counts.traps, counts.starts, counts.armed, err.message, since_ns);
	fflush(stdout);
}

static int drive(char **argv, struct error *err)
{
	const size_t count = strtoull(argv[4], NULL, 0);
	CLEANUP(probe_places_clear) struct probe_places sites = { 0 };
	const struct probe_request request = { .fd = open(argv[1], O_RDONLY | O_CLOEXEC),
					       .sites = &sites,
					       .finishers = &(struct probe_places){ 0 },
					       .starter_offset = strtoull(argv[2], NULL, 0),
					       .processes = 1 };
	struct probe_set *set = NULL;

	for (size_t i = 0; i < count; i++)
		vec_push(&sites, { .file_offset = strtoull(argv[3], NULL, 0) + i * strtoull(argv[5], NULL, 0) });

	const int r = probes_claim(argv[1], false, err) ?: probe_set_new(&request, &set, err);
	close(request.fd);
	if (r < 0)
		return r;
	print_state(set, count);
	for (char line[64]; fgets(line, sizeof(line), stdin); print_state(set, count))
		if (streq(line, "disarm\n"))
			probe_set_disarm(set);
	probe_set_free(set);
	return 0;
}

int main(int argc, char **argv)
{
	struct error err;

	if ((argc == 6 ? drive(argv, &err) : argc == 2 ? probes_claim(argv[1], false, &err) : probes_check(&err)) == 0)
		return 0;
	log_line("%s", err.message);
	return 1;
}
