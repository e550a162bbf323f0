/* A database as text, so that two can be compared whatever order their rows were added in. */
#pragma once

#include "tests/unit/fake_host.h"
#include "tests/unit/test.h"

#define BINARY(id) "(SELECT identity FROM binary WHERE id = " id ")"
#define ORIGIN(id) "(SELECT uuid FROM origin WHERE id = " id ")"
#define UNIT(id)                                                                                                       \
	"(SELECT json_array(" ORIGIN("origin_id") ", " BINARY(                                                         \
		"binary_id") ", day, line,"                                                                            \
			     " (SELECT name FROM event WHERE id = event_id)) FROM merge_unit WHERE id = " id ")"
#define WINDOW(id)                                                                                                     \
	"(SELECT json_array(" ORIGIN("origin_id") ", start_ns, end_ns, frequency_hz, gap_ns)"                          \
						  " FROM time_window WHERE id = " id ")"
#define PROCESS(id)                                                                                                    \
	"(SELECT json_array(" ORIGIN("origin_id") ", pid, start_ticks, variant) FROM process WHERE id = " id ")"
#define RECORD(id)                                                                                                     \
	"(SELECT json_array(" ORIGIN("origin_id") ", " BINARY("binary_id") ", source, run)"                            \
									   " FROM evidence WHERE id = " id ")"

/* Every row, sorted, and without row ids. */
static inline char *dump(int fd)
{
	static const char *const rows[] = {
		"uuid, kind, own, host_id, host_name, label, whole) FROM origin",
		"name) FROM event",
		"identity, kind, build_id, code_hash, path, added_ns) FROM binary",
		BINARY("binary_id") ", path) FROM binary_path",
		BINARY("binary_id") ", names, owner_uid, hex(data)) FROM layout",
		BINARY("binary_id") ", owner_uid, hex(data)) FROM survey",
		PROCESS("p.id") ", comm, uid, started_ns, version, ancestors, " BINARY(
			"executable_id") ") FROM process p",
		WINDOW("w.id") ") FROM time_window w",
		UNIT("u.id") ", version, rollups, samples, run, distilled_ns) FROM merge_unit u",
		UNIT("unit_id") ", " WINDOW("window_id") ", " PROCESS(
			"process_id") ", kind, total, period, hex(spans), hex(data)) FROM chunk",
		UNIT("unit_id") ", " WINDOW("window_id") ", name, count) FROM tally",
		UNIT("unit_id") ", number, hex(data)) FROM stack_page",
		UNIT("unit_id") ", slot, " BINARY("binary_id") ") FROM stack_binary",
		UNIT("unit_id") ", slot, name) FROM stack_thread",
		"hash, hex(sites)) FROM site_table",
		"hash, hex(armed), hex(refused)) FROM roster",
		RECORD("e.id") ", version, withdrawn, time_ns) FROM evidence e",
		RECORD("evidence_id") ", hex(marks)) FROM mark_batch",
		RECORD("evidence_id") ", position, version, start_ns, end_ns, state, loaded_ns,"
				      " (SELECT hash FROM roster WHERE id = roster_id)) FROM watch_period",
		ORIGIN("origin_id") ", stem, identity, run, version, lost_ns) FROM lost_evidence",
		RECORD("evidence_id") ", path) FROM unwatched_copy",
	};
	CLEANUP(store_freep) struct store *store = NULL;
	struct error err;
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fake_check(store_open_descriptor(fd, "test", &store, &err), &err);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		CLEANUP(freep) char *select = xasprintf("SELECT json_array(%s ORDER BY 1", rows[i]);
		SQL_ROWS *row = sql_open(store, select);

		while (sql_next(store, row))
			fprintf(out, "%zu %s\n", i, sql_column_text(row, 0));
	}
	fake_check(store_check(store, &err), &err);
	fclose(out);
	return text;
}

/* Closes the file. */
static inline void assert_dumps_as(int fd, const char *expected)
{
	CLEANUP(freep) char *text = dump(fd);
	size_t line = 0;

	close(fd);
	for (size_t i = 0; text[i] || expected[i]; i++) {
		if (text[i] != expected[i])
			fail_msg("\n%.400s\nin place of\n%.400s", text + line, expected + line);
		line = text[i] == '\n' ? i + 1 : line;
	}
}
