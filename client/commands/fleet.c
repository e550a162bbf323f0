#include "client/command.h"
#include "client/fleet/pull.h"
#include "client/render/labels.h"
#include "client/render/table.h"
#include "common/model/container.h"

static const struct option_spec options[] = {
	CLICKHOUSE_OPTIONS,
	{ "output", "FILE", "pull: the database to write; --db does as well" },
	{ "no-counts", NULL, "pull: only the evidence, which is all that deadcode and coverage need" },
	{ NULL },
};

static int pull(const struct invocation *invocation, struct clickhouse *server, struct fleet_choice *choice,
		struct error *err)
{
	const struct options *given = &invocation->options;
	const char *path = options_get(given, "output") ?: options_get(given, "db");
	json_auto_t *result = NULL;

	if (!path || !*path || streq(path, "-") || (options_get(given, "output") && options_get(given, "db")))
		return error_set(err, -EUSAGE, "fleet pull needs one file to write, as in --output fleet.db");
	if (pull_check_target(path, err) < 0 || pull_ask_format(server, choice, err) < 0 ||
	    pull_database(server, choice, !options_get(given, "no-counts"), path, &result, err) < 0)
		return err->code;
	command_print_warnings(result);

	uint64_t binaries = json_get_count(result, "binaries"), hosts = json_get_count(result, "hosts");
	if (invocation->json)
		command_print_json(stdout, result);
	else
		printf("%s: %s %s, %s samples and evidence from %s %s, in %s\n", json_get_text(result, "path"),
		       format_count(binaries).text, binaries == 1 ? "binary" : "binaries",
		       count_label(result, "samples").text, format_count(hosts).text, hosts == 1 ? "host" : "hosts",
		       size_label(result, "bytes").text);
	return 0;
}

static void print_builds(const struct terminal *terminal, const json_t *result)
{
	static const struct column columns[] = {
		{ "samples", COLUMN_NUMBER },	{ "hosts", COLUMN_NUMBER },  { "watching", COLUMN_NUMBER },
		{ "last active", COLUMN_WORD }, { "build-id", COLUMN_WORD }, { "path", COLUMN_PATH },
	};
	CLEANUP(table_clear) struct table table = TABLE_OF(columns);

	json_each(build, json_object_get(result, "binaries")) {
		table_add(&table, "%s", count_label(build, "samples").text);
		table_add(&table, "%s", count_label(build, "hosts").text);
		table_add(&table, "%s", count_label(build, "watching_hosts").text);
		table_add(&table, "%s", json_get_text(build, "last_active"));
		table_add(&table, "%.12s", *json_get_text(build, "build_id") ? json_get_text(build, "build_id") : "-");
		table_add(&table, "%s", json_get_text(build, "path"));
	}
	table_print(terminal, &table);
}

static int list_binaries(const struct invocation *invocation, struct clickhouse *server, struct fleet_choice *choice,
			 struct error *err)
{
	struct cursor reply;
	json_auto_t *result = json_pack("{s[]}", "binaries");
	json_t *builds = json_object_get(result, "binaries");

	if (options_get(&invocation->options, "output") || options_get(&invocation->options, "no-counts"))
		return error_set(err, -EUSAGE, "--output and --no-counts belong to fleet pull");
	if (pull_ask_format(server, choice, err) < 0 ||
	    pull_ask(server, &question_listing, choice, NULL, &reply, err) < 0)
		return err->code;
	rows_each(listed_build, row, &reply)
		json_array_append_new(builds,
				      json_pack("{ss ss ss so so so so}", "identity", row.identity, "path",
						row.last_path, "build_id", row.id, "hosts", json_count(row.hosts),
						"watching_hosts", json_count(row.watching_hosts), "samples",
						json_count(row.samples), "last_active", json_time(row.active_ns)));
	if (reply.bad)
		return pull_refuse_list(err);
	if (invocation->json || json_array_size(builds))
		command_print(invocation, print_builds, result);
	else
		log_line("nothing on the server matches; `profctl push` sends a host's data");
	return 0;
}

static int run_fleet(const struct invocation *invocation, struct error *err)
{
	const struct options *given = &invocation->options;
	const char *action = given->operands.count == 1 ? given->operands.items[0] : "";
	CLEANUP(fleet_choice_clear) struct fleet_choice choice = { 0 };
	CLEANUP(clickhouse_freep) struct clickhouse *server = NULL;
	json_auto_t *selector = NULL;

	if (!streq(action, "pull") && !streq(action, "binaries"))
		return error_set(
			err, -EUSAGE,
			"fleet takes pull or binaries, as in `profctl fleet pull --clickhouse URL --binary NAME "
			"--output fleet.db`");
	if (options_get(given, "socket") || options_get(given, "symfs") ||
	    (options_get(given, "db") && !streq(action, "pull")))
		return error_set(err, -EUSAGE, "fleet %s reads only from the server; leave out --%s", action,
				 options_get(given, "socket")  ? "socket"
				 : options_get(given, "symfs") ? "symfs"
							       : "db");
	if (options_get(given, "pid"))
		return error_set(err, -EUSAGE,
				 "the server keeps no single processes; choose with --comm, --unit or --cgroup");
	for (size_t i = 0; i < CONTAINER_LABELS; i++)
		if (options_get(given, container_keys[i]))
			return error_set(
				err, -EUSAGE,
				"the server keeps no names of containers; choose with --comm, --unit or --cgroup");
	if (command_selector(invocation, &selector, err) < 0 || fleet_choice_init(&choice, selector, err) < 0 ||
	    clickhouse_open(given, &server, err) < 0)
		return err->code;
	return (streq(action, "pull") ? pull : list_binaries)(invocation, server, &choice, err);
}

const struct command command_fleet = {
	.name = "fleet",
	.operands = "pull|binaries",
	.summary = "write a database of a fleet's sums from ClickHouse, or list what is there",
	.selects = true,
	.options = options,
	.run = run_fleet,
};
