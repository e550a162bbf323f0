#include "daemon/server/staged.h"

#include "common/base/side_job.h"
#include "common/base/text/text.h"
#include "store/catalog.h"
#include "store/merge/imports.h"
#include "store/merge/merge.h"
#include "store/schema/validate.h"

/* Inside a transaction of both. */
typedef void take_in_fn(struct store *store, struct store *staging, const json_t *params, json_t *result);

struct intake {
	take_in_fn *take_in;
	struct store *staging;
	const json_t *params;
	json_t *result;
};

static int run_intake(struct store *store, void *context, struct error *err)
{
	const struct intake *intake = context;

	store_begin(intake->staging, STORE_READ);
	store_begin(store, STORE_WRITE);
	intake->take_in(store, intake->staging, intake->params, intake->result);
	store_end(intake->staging, NULL);
	return store_end(store, err);
}

static void make_model(void *model)
{
	struct error ignored; /* it is tried again */

	store_new_staging(model, &ignored);
}

static int stage_and_take_in(const struct service *service, struct worker_request work, int staged_fd, int scratch_fd,
			     take_in_fn *take_in, struct error *err)
{
	CLEANUP(store_freep) struct store *staging = NULL, *model = NULL;
	CLEANUP(side_job_cancel) struct side_job modelling = { make_model, &model };
	json_auto_t *result = NULL;

	if (service->role == SERVICE_FILE || work.files->count != 1)
		return error_set(err, -EUSAGE, "%s gets its files from profctl; see profctl(1)",
				 methods[work.method].name);
	work.files =
		&(struct fd_list){ (int[]){ work.files->items[0], staged_fd, scratch_fd }, scratch_fd < 0 ? 2 : 3 };
	side_job_start(&modelling);
	if (worker_ask(&service->worker, &work, &result, err) < 0)
		return err->code;
	side_job_finish(&modelling);
	if (store_open_staging(staged_fd, model, &staging, err) < 0)
		return err->code;

	struct intake intake = { take_in, staging, work.params, result };
	/* A profd that samples nothing has no writer thread, and only one client. */
	int r = service->writer ? writer_run(service->writer, run_intake, &intake, err)
				: run_intake(service->store, &intake, err);
	if (r == 0 && work.method != METHOD_ADD_SYMBOLS)
		symbols_find(service->symbol_finder, SEARCH_KEPT, work.cancel_fd);
	return r < 0 ? r : request_reply(result, err);
}

static void take_in_staged(struct store *store, struct store *staging, const json_t *params, json_t *result)
{
	struct absorbed absorbed = { 0 };

	store_absorb(store, staging, &absorbed);
	if (json_get_bool(params, "named") || json_get_bool(params, "symfs"))
		absorbed.named_binaries += store_rebind_imports(store, staging);
	json_put(result, "named_binaries", json_count(absorbed.named_binaries));
}

int answer_staged(const struct service *service, const struct request *request, struct error *err)
{
	json_auto_t *context = request_context(service, request);
	CLEANUP(closep) int staged_fd = memory_file(NULL, 0);

	if (staged_fd < 0)
		return error_set(err, staged_fd, "cannot make room for what is read: %m");
	return stage_and_take_in(service, request_work(service, request, context), staged_fd, -1, take_in_staged, err);
}

static void take_in_symbols(struct store *store, struct store *staging, const json_t *params, json_t *result)
{
	symbols_take_in(store, staging);
}

int answer_add_symbols(const struct service *service, const struct request *request, struct error *err)
{
	json_auto_t *context = request_context(service, request);
	struct worker_request work = request_work(service, request, context);
	CLEANUP(closep) int staged_fd = memory_file(NULL, 0);
	struct symbol_files sources = { &service->upkeep };

	if (staged_fd < 0)
		return error_set(err, staged_fd, "cannot make room for what is read: %m");
	work.provide = symbols_provide;
	work.context = &sources;
	return stage_and_take_in(service, work, staged_fd, -1, take_in_symbols, err);
}

static void take_in_merged(struct store *store, struct store *staging, const json_t *params, json_t *result)
{
	struct absorbed absorbed = { 0 };

	store_merge_all(store, staging, &absorbed);

	CLEANUP(strings_clear) struct strings warnings = store_warn_of_shared_ids(store);
	const struct store_contents contents = store_count_contents(store);
	json_put(result, "hosts", json_integer(contents.hosts));
	json_put(result, "binaries", json_integer(contents.binaries));
	json_put(result, "samples", json_integer(contents.samples));
	if (warnings.count)
		json_put(result, "warnings", json_texts(&warnings));
	json_put(result, "new_units", json_count(absorbed.partitions));
	json_put(result, "new_records", json_count(absorbed.records));
}

int answer_merge(const struct service *service, const struct request *request, struct error *err)
{
	const char *path = store_path(service->store);
	CLEANUP(freep) char *directory = xstrndup(path, (size_t)(text_basename(path) - path));
	struct worker_request work = request_work(service, request, NULL);

	store_begin(service->store, STORE_READ);

	bool summed = store_is_summed(service->store);
	if (store_end(service->store, err) < 0)
		return err->code;
	if (summed)
		return error_set(
			err, -EMEDIUMTYPE,
			"%s holds a server's sums, so a host's snapshot could count twice; merge into another --db",
			path);

	CLEANUP(closep) int staged_fd = scratch_file(directory);
	CLEANUP(closep) int scratch_fd = staged_fd < 0 ? staged_fd : scratch_file(directory);
	if (scratch_fd < 0)
		return error_set(err, scratch_fd, "cannot make a temporary file in %s: %m", directory);
	/* It needs none, and damage in a snapshot must not be taken for damage to ours. */
	work.database = NULL;
	return stage_and_take_in(service, work, staged_fd, scratch_fd, take_in_merged, err);
}
