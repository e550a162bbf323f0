#include "daemon/staged.h"

#include "daemon/store/absorb.h"
#include "daemon/store/imports.h"

static int take_in(struct store *store, int staged_fd, const json_t *params, json_t *result, struct error *err)
{
	CLEANUP(store_freep) struct store *staging = NULL;
	struct absorbed absorbed = { 0 };

	if (store_open_staging(staged_fd, &staging, err) < 0)
		return err->code;
	store_begin(staging, STORE_READ);
	store_begin(store, STORE_WRITE);
	store_absorb(store, staging, &absorbed);
	if (json_get_bool(params, "named") || json_get_bool(params, "symfs"))
		absorbed.named_binaries += store_rebind_imports(store, staging);
	store_end(staging, NULL);
	json_put(result, "named_binaries", json_count(absorbed.named_binaries));
	return store_end(store, err);
}

int answer_staged(const struct service *service, const struct request *request, struct error *err)
{
	json_auto_t *context = request_context(service, NULL), *result = NULL;
	struct worker_request work = request_work(service, request, context);
	CLEANUP(closep) int staged_fd = memory_file(NULL, 0);

	if (service->role == SERVICE_FILE || request->files->count != 1)
		return error_set(err, -EUSAGE, "%s gets its files from profctl; see profctl(1)", work.method);
	if (staged_fd < 0)
		return error_set(err, staged_fd, "cannot make room for what is read: %m");
	work.files = &(struct fd_list){ (int[]){ request->files->items[0], staged_fd }, 2 };
	if (worker_ask(&service->worker, &work, &result, err) < 0 ||
	    take_in(service->store, staged_fd, work.params, result, err) < 0)
		return err->code;
	return request_reply(result, err);
}
