#include "daemon/server/request.h"

#include "daemon/server/running.h"
#include "daemon/server/status.h"

static int reply_file(json_t *reply)
{
	CLEANUP(bytes_clear) struct bytes line = { 0 };

	wire_encode(reply, &line);
	json_decref(reply);
	return memory_file(line.items, line.count);
}

int request_refuse(const struct error *error)
{
	return reply_file(wire_error(error));
}

json_t *request_context(const struct service *service, const struct request *request)
{
	json_t *context = json_object();
	bool hurries = service->role == SERVICE_DAEMON && methods[request->method].lane == LANE_STATUS;
	struct error err;

	json_put(context, "uid", json_count(geteuid()));
	if (!service->collector)
		return context;
	if (methods[request->method].flags & TAKES_SELECTOR || request->method == METHOD_SNAPSHOT)
		writer_want_idle_time(service->writer);
	if (writer_sync(service->writer, hurries ? BRIEF_LOCK_NS : STORE_PATIENCE_NS, &err) < 0)
		json_put(context, "warning", json_text(err.message));
	if (watch_list_check_stored(service->watch_list, &err) < 0)
		json_put(context, "warning", json_text(err.message));
	json_put(context, "watches", watch_list_describe(service->watch_list));
	json_put(context, "collector", status_describe(service));
	json_put(context, "running_since_ticks", running_start_times(json_object_get(request->message, "params")));
	return context;
}

struct worker_request request_work(const struct service *service, const struct request *request, json_t *context)
{
	return (struct worker_request){
		.method = request->method,
		.params = json_object_get(request->message, "params"),
		.daemon = context,
		.database = store_path(service->store),
		.files = request->files,
		.cancel_fd = request->client_fd,
		.provide = cache_provide,
		.context = (void *)&service->cache,
	};
}

int request_reply(json_t *result, struct error *err)
{
	int fd = reply_file(wire_result(result));

	return fd < 0 ? error_set(err, fd, "cannot make room for an answer: %m") : fd;
}
