/* One request being answered in the worker, and the methods that answer. */
#pragma once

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
	const char *host_name;		/* the kernel's, or NULL */
};

struct method {
	const char *name;
	bool selects;	    /* takes the selector's parameters */
	const char *params; /* the others it takes, separated by spaces */
	int (*run)(struct query *query, json_t *result, struct error *err);
};

#define query_warn(query, ...) json_array_append_new((query)->warnings, json_textf(__VA_ARGS__))

/* Each leaves *value alone if the parameter is absent, and fails with -EUSAGE if it is malformed. */
int query_get_number(const struct query *query, const char *name, uint64_t min, uint64_t max, uint64_t *value,
		     struct error *err);
int query_get_text(const struct query *query, const char *name, const char **value, struct error *err);
int query_get_address(const struct query *query, const char *name, uint64_t *value, struct error *err);
int query_get_bool(const struct query *query, const char *name, bool *value, struct error *err);

/* Checks the parameters' names and runs the method. */
int query_run(struct query *query, const char *method, json_t *result, struct error *err);

extern const struct method method_diff;
extern const struct method method_check, method_check_files;
extern const struct method method_annotate;
extern const struct method method_page;
extern const struct method method_plan_probes;
extern const struct method method_pull;
extern const struct method method_coverage;
extern const struct method method_import, method_sample_evidence;
extern const struct method method_deadcode, method_export;
extern const struct method method_density;
extern const struct method method_outbox, method_pack;
extern const struct method method_hosts, method_merge, method_migrate, method_snapshot;
extern const struct method method_identify, method_status, method_binaries, method_processes, method_top,
	method_heatmap;
