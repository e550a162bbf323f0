/* One request being answered in the worker, and the methods that answer. */
#pragma once

#include "common/base/wire/json_stream.h"
#include "common/base/wire/method.h"
#include "common/base/wire/wire.h"
#include "store/rows.h"

struct store;

struct query {
	const json_t *params; /* from the client: check every one. Only the names in the method's list get here */
	const json_t *daemon; /* what the daemon adds about itself and the host */
	struct store *store;  /* read-only, one snapshot */
	struct wire *channel; /* to the daemon */
	struct wire client;   /* to the client, which opens its user's files for us; the descriptor may be -1 */
	struct fd_list files; /* the descriptors that came with the request */
	bool wants_evidence;  /* of several builds, the selector may then choose one without samples */
	VEC(struct row_ids *) id_lists; /* what filters borrow */
	json_t *warnings;		/* becomes the result's `warnings`, which profctl prints on stderr */
	struct json_writer reply; /* within the result: a method may write long members here instead of putting them */
	const char *host_name;	  /* the kernel's, or NULL */
};

#define query_warn(query, ...) json_array_append_new((query)->warnings, json_textf(__VA_ARGS__))

/* Puts an empty array into the object, which owns it. */
static inline json_t *json_put_array(json_t *object, const char *key)
{
	json_t *array = json_array();

	json_put(object, key, array);
	return array;
}

/* Each leaves *value alone if the parameter is absent, and fails with -EUSAGE if it is malformed. */
int query_get_number(const struct query *query, const char *name, uint64_t min, uint64_t max, uint64_t *value,
		     struct error *err);
int query_get_text(const struct query *query, const char *name, const char **value, struct error *err);
int query_get_address(const struct query *query, const char *name, uint64_t *value, struct error *err);
int query_get_bool(const struct query *query, const char *name, bool *value, struct error *err);

/* Checks the parameters' names and runs the method. `id` is as from method_find(). */
int query_run(struct query *query, enum method_id id, json_t *result, struct error *err);

typedef int method_fn(struct query *query, json_t *result, struct error *err);
method_fn run_add_symbols, run_annotate, run_binaries, run_check, run_check_files, run_coverage, run_deadcode,
	run_density, run_diff, run_export, run_heatmap, run_hosts, run_identify, run_import, run_merge, run_migrate,
	run_outbox, run_pack, run_page, run_plan_probes, run_processes, run_pull, run_sample_evidence, run_snapshot,
	run_stacks, run_status, run_symbols, run_top;
method_fn run_unwind_table;
method_fn run_name_jit;
