/*
 * Sends what ClickHouse lacks. The only state is on the server: a receipt for each row, written after the row. A row
 * that is sent again replaces itself, so a push can be cut off anywhere and the next one needs to know nothing of it.
 */
#include "client/command.h"
#include "client/fleet/clickhouse.h"
#include "common/base/text/quantity.h"

#define DEFAULT_BATCH_BYTES (16 * MIB)
#define MAX_BATCH_BYTES (256 * MIB)
#define MAX_FILE_BYTES (4 * GIB)
#define KEYS_BYTES (128 * KIB) /* in one statement, of the 256 KiB that a server takes unless told otherwise */

static const struct option_spec options[] = {
	CLICKHOUSE_OPTIONS,
	{ "binary", "NAME", "only the builds with this path, file name or build-id" },
	{ "since", "TIME", "only the counts of this UTC day and later ones" },
	{ "host", "NAME", "only this host of a merged database" },
	{ "batch-size", "SIZE", "begin a new batch after this much, before compression (16M)" },
	{ "resend", NULL, "send everything, whatever the server's receipts say" },
	{ NULL },
};

#define KNOWN_ITEM(X, R) X(R, key, TEXT) X(R, latest, COUNT)
DEFINE_ROW(known_item, KNOWN_ITEM)

struct push {
	const struct invocation *invocation;
	struct clickhouse *server;
	json_t *selector;
	uint64_t batch_bytes;
	bool created;
	uint64_t rows[FLEET_PUSHED_TABLES]; /* those of FLEET_SENT count the items, since each has one receipt */
	uint64_t unchanged, batches;
};

static void push_clear(struct push *push)
{
	clickhouse_free(push->server);
	json_decref(push->selector);
}

/* The table of runs comes last, because a pull takes it as the sign that all the others exist. */
static int create_tables(struct push *push, struct error *err)
{
	int r = 0;

	for (enum fleet_table_id id = 0; r == 0 && id < FLEET_TABLES; id++)
		if (id != FLEET_RUNS)
			r = clickhouse_create_table(push->server, &fleet_tables[id], err);
	if (r < 0 || clickhouse_create_table(push->server, &fleet_tables[FLEET_RUNS], err) < 0)
		return error_prefix(err, "cannot create the tables, so push once as a user who may");
	push->created = true;
	return 0;
}

/*
 * Whether a statement is worth another try; if not, `err` has the reason. Nothing is created until it is missed, so
 * that an ordinary push needs only INSERT and SELECT.
 */
static bool created_missing_tables(struct push *push, struct error *err)
{
	return err->code == -ENOENT && !push->created && create_tables(push, err) == 0;
}

/* Adds the server's versions of the receipts that meet a condition to an object, under "origin name". */
static int read_receipts(struct push *push, const char *condition, json_t *versions, struct error *err)
{
	CLEANUP(freep)
	char *sql = xasprintf("SELECT concat(origin, ' ', item) AS key, max(version) AS latest FROM " TABLE_SENT
			      " WHERE %s GROUP BY key",
			      condition);
	struct cursor reply;

	while (clickhouse_select(push->server, known_item_columns, sql, &reply, err) < 0)
		if (!created_missing_tables(push, err))
			return err->code;
	rows_each(known_item, row, &reply)
		json_put(versions, row.key, json_count(row.latest));
	if (reply.bad)
		return error_set(err, -EPROTO,
				 "the server's receipts are cut short or malformed; try again, and check --clickhouse");
	return 0;
}

/* Appends the stamps of the items that the server has, in their version or a later one. */
static int find_known(struct push *push, const json_t *items, json_t *known, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes keys = { 0 };
	json_auto_t *versions = json_object();

	json_each_at(i, item, items) {
		CLEANUP(freep) char *origin = clickhouse_quote(json_get_text(item, "origin"));
		CLEANUP(freep) char *name = clickhouse_quote(json_get_text(item, "name"));
		CLEANUP(freep) char *key = xasprintf(",(%s,%s)", origin, name);

		/* The first goes twice, so that one pair cannot be taken for a list of two strings. */
		if (!keys.count)
			bytes_append(&keys, key + 1, strlen(key + 1));
		bytes_append(&keys, key, strlen(key));
		if (keys.count < KEYS_BYTES && i + 1 < json_array_size(items))
			continue;

		CLEANUP(freep)
		char *condition = xasprintf("(origin, item) IN (%.*s)", (int)keys.count, (const char *)keys.items);
		if (read_receipts(push, condition, versions, err) < 0)
			return err->code;
		keys.count = 0;
	}
	json_each(item, items) {
		CLEANUP(freep)
		char *key = xasprintf("%s %s", json_get_text(item, "origin"), json_get_text(item, "name"));

		if (json_object_get(versions, key) && json_get_count(versions, key) >= json_get_count(item, "version"))
			json_array_append(known, json_object_get(item, "stamp"));
	}
	return 0;
}

/* Moves "from" in `params` on, to null after the last batch. */
static int send_batch(struct push *push, json_t *params, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes data = { 0 };
	json_auto_t *result = NULL;
	CLEANUP(closep) int fd = command_ask_for_file(push->invocation, "pack", params, "a batch", &result, err);

	if (fd < 0)
		return fd;

	int r = pread_file(fd, MAX_FILE_BYTES, &data);
	if (r < 0)
		return error_set(err, r, "cannot make room for a batch: %m");
	closep(&fd);

	struct cursor batch = cursor_over(data.items, data.count);
	for (size_t i = 0; i < FLEET_PUSHED_TABLES; i++) {
		uint64_t count = (uint64_t)json_integer_value(json_array_get(json_object_get(result, "rows"), i));
		struct cursor rows = row_take_blob(&batch);

		if (batch.bad)
			return error_set(err, -EPROTO, "the worker's batch is cut short; is profd installed whole?");
		while (rows.left && clickhouse_insert(push->server, &fleet_tables[i], rows, count, err) < 0)
			if (!created_missing_tables(push, err))
				return err->code;
		push->rows[i] += count;
	}
	push->batches++;
	json_put(params, "from", json_incref(json_object_get(result, "next")) ?: json_null());
	return 0;
}

/* The server had `before` of the items. Not all need to be there now, since one may have expired on the host. */
static int check_arrival(struct push *push, const json_t *items, size_t before, struct error *err)
{
	json_auto_t *known = json_array();

	if (find_known(push, items, known, err) < 0)
		return err->code;
	if (json_array_size(known) <= before)
		return error_set(
			err, -EPROTO,
			"the server lacks the rows that were just sent; let any proxy pass INSERTs on, and push again");
	return 0;
}

static int send_page(struct push *push, const json_t *page, struct error *err)
{
	json_auto_t *params = json_copy(push->selector), *known = json_array();
	const json_t *items = json_object_get(page, "items");
	uint64_t sent_before = push->rows[FLEET_SENT];

	if (json_get_count(page, "format") != TABLES_FORMAT)
		return error_set(err, -EPROTO, "profd and profctl are of different releases; restart the daemon");
	if (!options_get(&push->invocation->options, "resend") && find_known(push, items, known, err) < 0)
		return err->code;
	push->unchanged += json_array_size(known);
	if (json_array_size(known) == json_array_size(items))
		return 0;
	json_object_set(params, "known", known);
	json_object_set(params, "before", json_object_get(page, "next"));
	json_put(params, "bytes", json_count(push->batch_bytes));
	do {
		if (send_batch(push, params, err) < 0)
			return err->code;
	} while (json_is_object(json_object_get(params, "from")));
	if (clickhouse_confirms_inserts(push->server) || push->rows[FLEET_SENT] == sent_before)
		return 0;
	return check_arrival(push, items, json_array_size(known), err);
}

static int send_all(struct push *push, struct error *err)
{
	do {
		json_auto_t *page = NULL;

		if (command_ask_silently(push->invocation, "outbox", push->selector, &page, err) < 0)
			return err->code;
		if (!json_object_get(push->selector, "from"))
			command_print_warnings(page);
		if (send_page(push, page, err) < 0)
			return err->code;
		json_put(push->selector, "from", json_incref(json_object_get(page, "next")) ?: json_null());
	} while (json_is_object(json_object_get(push->selector, "from")));

	/* A push with nothing to send still shows whether the server can be reached, and sets it up. */
	json_auto_t *none = json_object();
	return push->rows[FLEET_SENT] || push->unchanged ? 0
							 : read_receipts(push, "origin = '' AND item = ''", none, err);
}

static void print_summary(const struct push *push)
{
	uint64_t bytes = clickhouse_bytes_sent(push->server);
	json_auto_t *sent = json_object();

	if (!push->invocation->json) {
		printf("%sSent %s rows (%s); the server had %s already.\n", push->created ? "Created the tables. " : "",
		       format_count(push->rows[FLEET_SENT]).text, format_size(bytes).text,
		       format_count(push->unchanged).text);
		return;
	}
	for (size_t i = 0; fleet_tables[i].label; i++)
		json_put(sent, fleet_tables[i].label, json_count(push->rows[i]));

	json_auto_t *summary =
		json_pack("{so sO so so so sb}", "rows", json_count(push->rows[FLEET_SENT]), "sent", sent, "unchanged",
			  json_count(push->unchanged), "batches", json_count(push->batches), "bytes", json_count(bytes),
			  "created", push->created);
	command_print_json(stdout, summary);
}

static int run_push(const struct invocation *invocation, struct error *err)
{
	CLEANUP(push_clear) struct push push = { invocation, .batch_bytes = DEFAULT_BATCH_BYTES };
	const char *size = options_get(&invocation->options, "batch-size");

	if (size && parse_size(size, &push.batch_bytes, err) < 0)
		return error_prefix(err, "--batch-size");
	if (!push.batch_bytes || push.batch_bytes > MAX_BATCH_BYTES)
		return error_set(err, -EUSAGE, "--batch-size must be from 1 B to %s",
				 format_size(MAX_BATCH_BYTES).text);
	if (command_selector(invocation, &push.selector, err) < 0 ||
	    clickhouse_open(&invocation->options, &push.server, err) < 0 || send_all(&push, err) < 0)
		return err->code;
	print_summary(&push);
	return 0;
}

const struct command command_push = {
	.name = "push",
	.summary = "send what is new to a ClickHouse server",
	.options = options,
	.run = run_push,
};
