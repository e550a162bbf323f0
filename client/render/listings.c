#include "client/render/listings.h"

#include "client/render/build_names.h"
#include "client/render/labels.h"
#include "client/render/table.h"

void binaries_print(const struct terminal *terminal, const json_t *result)
{
	static const struct column columns[] = {
		{ "SAMPLES", COLUMN_NUMBER },
		{ "SHARE", COLUMN_NUMBER },
		{ "BUILD-ID", COLUMN_WORD },
		{ "PATH", COLUMN_PATH },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);

	json_each(binary, json_object_get(result, "binaries")) {
		CLEANUP(freep) char *build = build_label(binary);
		bool unread = streq(json_get_text(binary, "kind"), "file") && !json_get_bool(binary, "identified");

		table_add(&table, "%s", count_label(binary, "samples").text);
		table_add(&table, "%.1f%%", json_get_real(binary, "share"));
		table_add(&table, "%s", *build ? build : "-");
		table_add(&table, "%s%s", json_get_text(binary, "path"), unread ? " (not read)" : "");
	}
	table_print(terminal, &table);
}

void hosts_print(const struct terminal *terminal, const json_t *result)
{
	static const struct column columns[] = {
		{ "HOST", COLUMN_NAME },      { "SAMPLES", COLUMN_NUMBER }, { "BINARIES", COLUMN_NUMBER },
		{ "WATCHED", COLUMN_NUMBER }, { "UNTIL", COLUMN_WORD },	    { "ID", COLUMN_NAME },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);

	json_each(host, json_object_get(result, "hosts")) {
		table_add(&table, "%s", json_get_text(host, "host_name"));
		table_add(&table, "%s", count_label(host, "samples").text);
		table_add(&table, "%s", count_label(host, "binaries").text);
		table_add(&table, "%s", count_label(host, "watched").text);
		table_add(&table, "%s", *json_get_text(host, "until") ? json_get_text(host, "until") : "-");
		table_add(&table, "%s", json_get_text(host, "host_id"));
	}
	table_print(terminal, &table);
}

void processes_print(const struct terminal *terminal, const json_t *result)
{
	static const struct column columns[] = {
		{ "PID", COLUMN_NUMBER }, { "SAMPLES", COLUMN_NUMBER }, { "UID", COLUMN_NUMBER },
		{ "COMM", COLUMN_NAME },  { "UNIT", COLUMN_NAME },	{ "EXECUTABLE", COLUMN_PATH },
		{ "HOST", COLUMN_NAME },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);
	const json_t *processes = json_object_get(result, "processes");
	bool several_hosts = false;

	json_each(process, processes)
		several_hosts |=
			!streq(json_get_text(process, "host"), json_get_text(json_array_get(processes, 0), "host"));
	table.column_count -= !several_hosts;
	json_each(process, processes) {
		const char *unit = json_get_text(process, "unit"), *container = json_get_text(process, "container");

		if (json_is_integer(json_object_get(process, "pid")))
			table_add(&table, "%d", (int)json_integer_value(json_object_get(process, "pid")));
		else
			table_add(&table, "(ended)");
		table_add(&table, "%s", count_label(process, "samples").text);
		if (json_is_integer(json_object_get(process, "uid")))
			table_add(&table, "%u", (unsigned)json_get_count(process, "uid"));
		else
			table_add(&table, "-");
		table_add(&table, "%s", json_get_text(process, "comm"));
		if (*json_get_text(process, "pod"))
			table_add(&table, "%s/%s/%s", json_get_text(process, "namespace"),
				  json_get_text(process, "pod"), container);
		else
			table_add(&table, "%s", *container ? container : *unit ? unit : "-");
		table_add(&table, "%s", json_get_text(process, "executable"));
		if (several_hosts)
			table_add(&table, "%s", json_get_text(process, "host"));
	}
	table_print(terminal, &table);
}
