/*
 * A connection to ClickHouse's HTTP interface, and the only code that uses the network. It talks to the one server
 * that the user named: no proxy, no redirect. libcurl is loaded on opening, so other commands neither need it nor wait
 * for it to load.
 */
#pragma once

#include "common/base/text/options.h"
#include "common/fleet/tables.h"

/* Entries for a command's table of options. */
/* clang-format off */
#define CLICKHOUSE_OPTIONS \
	{ "clickhouse", "URL", "the server's HTTP interface, such as https://clickhouse.example:8443" }, \
	{ "database", "NAME", "the database on the server (profd)" }, \
	{ "credentials", "FILE", "holds USER:PASSWORD (else CLICKHOUSE_USER and CLICKHOUSE_PASSWORD)" }, \
	{ "ca-file", "FILE", "trust these certificate authorities instead of the system's" }, \
	{ "timeout", "TIME", "give up on a request after this long (5m)" }
/* clang-format on */

struct clickhouse;

/* Checks the options and reads the credentials. The first request connects. */
int clickhouse_open(const struct options *options, struct clickhouse **ret, struct error *err);
void clickhouse_free(struct clickhouse *server);
DEFINE_CLEANUP(struct clickhouse *, clickhouse_free)

/*
 * Each of these runs one statement, which names tables without their database. They fail with -ENOENT if the database
 * or a table is missing, and with -EACCES if the server refuses the user or the statement.
 */

/* Creates the database too, if that is missing. Does nothing if the table exists. */
int clickhouse_create_table(struct clickhouse *server, const struct fleet_table *table, struct error *err);
/*
 * Takes `columns`, by name, from the results of `select`, which has no FORMAT. Writes a reply for rows_each() to
 * `out_fd`. Only its number of rows shows that a proxy has cut it short, or that an exception follows it. After a
 * failure, a part of the reply may be there.
 */
int clickhouse_select_into(struct clickhouse *server, const struct row_column *columns, const char *select, int out_fd,
			   struct error *err);
/* The same for a short reply. The cursor lasts until the next call. */
int clickhouse_select(struct clickhouse *server, const struct row_column *columns, const char *select,
		      struct cursor *ret, struct error *err);
/* `rows` are from row_put(), and `count` is how many they are. */
int clickhouse_insert(struct clickhouse *server, const struct fleet_table *table, struct cursor rows, uint64_t count,
		      struct error *err);
/* False once an INSERT has gone through a proxy that hides whether the server got it. */
bool clickhouse_confirms_inserts(const struct clickhouse *server);

/* The error for a reply that is too large to keep. */
int clickhouse_no_room(int code, struct error *err);

/* The bytes of all requests' bodies so far, as compressed. */
uint64_t clickhouse_bytes_sent(const struct clickhouse *server);

/* A string literal. The caller frees it. */
char *clickhouse_quote(const char *text);
