#include "store/counts/lines.h"

#include <sys/random.h>

#include "store/sql.h"

/* The time of boot moves only when the clock is set, as it is in a running machine that was copied or rolled back. */
#define CLOCK_STEP_NS (10 * NS_PER_SECOND)
/* The constant is for the row and its three index entries. */
#define CHUNK_BYTES "count_sum(length(data) + 64)"
#define OF_LINE " WHERE unit_id IN (SELECT id FROM merge_unit WHERE line = ?1)"

/* Not SQLite's random(), whose state a copy of a running machine would share. */
int64_t store_draw_number(struct store *store)
{
	uint64_t bits = 0;

	if (TEMP_FAILURE_RETRY(getrandom(&bits, sizeof(bits), 0)) < 0 && !store->failure.code)
		error_format(&store->failure, -errno, "cannot draw a random number: %m");
	return (int64_t)(bits >> 1);
}

int64_t store_open_line(struct store *store, int64_t day, int64_t boot_ns, int64_t end_ns)
{
	struct open_line *line = &store->line;

	if (!line->run || end_ns < line->end_ns || llabs(boot_ns - line->boot_ns) > CLOCK_STEP_NS)
		*line = (struct open_line){ .run = store_draw_number(store), .boot_ns = boot_ns };
	if (!line->number || line->day != day) {
		line->number = store_draw_number(store);
		line->day = day;
		line->boot_ns = boot_ns;
	}
	line->end_ns = end_ns;
	return line->number;
}

void store_end_sampling_run(struct store *store)
{
	store->line = (struct open_line){ 0 };
}

void store_close_line(struct store *store, int64_t line)
{
	if (store->line.number == line)
		store->line.number = 0;
}

void store_limit_line(struct store *store, int64_t max_bytes)
{
	int64_t line = store->line.number;

	if (line && sql_run(store,
			    "SELECT (SELECT " CHUNK_BYTES " FROM chunk" OF_LINE ") + (SELECT " CHUNK_BYTES
			    " FROM stack_page" OF_LINE ")",
			    sql_int(line)) > max_bytes)
		store_close_line(store, line);
}

int64_t store_counts_bytes(struct store *store)
{
	return sql_run(store, "SELECT (SELECT " CHUNK_BYTES " FROM chunk) + (SELECT " CHUNK_BYTES " FROM stack_page)");
}
