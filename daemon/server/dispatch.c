#include "daemon/server/dispatch.h"

#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "daemon/server/forget.h"
#include "daemon/server/running.h"
#include "daemon/server/staged.h"
#include "daemon/server/status.h"

/* The part of worker_timeout that a query may spend waiting for its client. */
#define PATIENCE_FRACTION 12

struct query_files {
	const struct service *service;
	uid_t uid;
	bool is_restricted; /* to public copies and those of the user's own files */
	const json_t *running;
};

/* Without our copy, the worker asks the client for the file, which it has only if its user can read it. */
static void provide_to_query(void *context, const json_t *want, struct fd_list *files)
{
	const struct query_files *sources = context;
	const char *identity = json_get_text(want, "identity");

	if (json_object_get(want, "pid"))
		running_provide(sources->running, want, files);
	else
		cache_open_copies(&sources->service->cache, want,
				  sources->is_restricted &&
					  !names_are_from_user(sources->service->store, identity, sources->uid),
				  files);
}

static int answer_query(const struct service *service, const struct request *request, struct error *err)
{
	const json_t *params = json_object_get(request->message, "params");
	json_auto_t *context = request_context(service, request);
	struct worker_request work = request_work(service, request, context);
	const unsigned flags = methods[request->method].flags;
	struct query_files sources = { service, request->peer.uid,
				       flags & SHOWS_CODE && request->peer.right != RIGHT_CHANGE };

	if (service->collector && flags & NEEDS_FINDINGS && writer_lacks_findings(service->writer) &&
	    watch_list_check_stored(service->watch_list, err) < 0)
		return error_prefix(err, "code that has run could be called dead");
	if (service->collector && flags & NEEDS_RUNNING) {
		json_put(context, "running", running_programs(params));
		sources.running = json_object_get(context, "running");
	}
	if (service->writer && (service->role == SERVICE_RECORD || methods[request->method].lane == LANE_WORK))
		symbols_find(service->symbol_finder, service->role == SERVICE_RECORD ? SEARCH_KEPT : SEARCH_QUICK,
			     request->client_fd);
	work.provide = provide_to_query;
	work.context = &sources;
	if (service->role == SERVICE_DAEMON)
		json_put(context, "patience_ns",
			 json_integer(MAX(service->worker.timeout_ns / PATIENCE_FRACTION, NS_PER_SECOND)));
	return worker_call(&service->worker, &work, err);
}

static int answer_doctor(const struct service *service, const struct request *request, struct error *err)
{
	json_auto_t *result = status_doctor();

	if (!service->config->now->sampling.enabled)
		json_array_append_new(
			json_object_get(result, "checks"),
			json_pack("{ss ss ss}", "id", "sampling", "status", "ok", "message", SAMPLING_IS_OFF));
	return request_reply(result, err);
}

/* `profctl record` ends its recording, and learns exactly what is in it. */
static int answer_finish(const struct service *service, const struct request *request, struct error *err)
{
	if (service->role != SERVICE_RECORD)
		return error_set(err, -EUSAGE, "only a recording can be finished; a signal stops the daemon");
	watch_list_stop(service->watch_list);
	collector_stop(service->collector);
	return answer_query(service, &(struct request){ NULL, NULL, request->client_fd, request->peer, METHOD_STATUS },
			    err);
}

static int answer_boost(const struct service *service, const struct request *request, struct error *err)
{
	const json_t *params = json_object_get(request->message, "params");
	uint64_t frequency_hz = json_get_count(params, "frequency_hz");
	json_auto_t *result = json_object();
	int64_t duration_ns;

	if (service->role != SERVICE_DAEMON)
		return error_set(err, -EUSAGE, "only a running daemon can be boosted; leave out --db");
	if (!service->config->now->sampling.enabled)
		return error_set(err, -ENOTSUP, SAMPLING_IS_OFF);
	if (parse_duration(json_get_text(params, "duration"), &duration_ns, err) < 0)
		return error_prefix(err, "duration");
	if (duration_ns > BOOST_MAX_NS)
		return error_set(err, -EUSAGE,
				 "a boost lasts at most a day; for longer, raise frequency in profd.conf");
	if (collector_boost(service->collector, frequency_hz, duration_ns, err) < 0)
		return err->code;

	const struct rate_report rate = collector_status(service->collector).rate;
	status_put_rate(result, &rate);
	if (duration_ns)
		log_line("sampling at %d Hz until %s, as asked", (int)frequency_hz,
			 json_get_text(result, "boost_until"));
	return request_reply(result, err);
}

static int answer_watches(const struct service *service, const struct request *request, struct error *err)
{
	json_auto_t *result = json_object();

	writer_sync(service->writer, BRIEF_LOCK_NS, err);
	if (writer_check_held_up(service->writer, err) < 0 || watch_list_check_stored(service->watch_list, err) < 0)
		json_put(result, "warnings", json_pack("[o]", json_text(err->message)));
	json_put(result, "watches", watch_list_describe(service->watch_list));
	json_put(result, "targets", watch_list_describe_targets(service->watch_list));
	return request_reply(result, err);
}

/* Both `watch` and `unwatch`. */
static int answer_watch(const struct service *service, const struct request *request, struct error *err)
{
	const json_t *params = json_object_get(request->message, "params");
	CLEANUP(freep) char *path = text_unescape(json_get_text(params, "path"));
	bool adds = request->method == METHOD_WATCH;
	int fd = request->files && request->files->count == 1 ? request->files->items[0] : -1;
	json_auto_t *result = json_object();

	CLEANUP(freep) char *target = text_unescape(json_get_text(params, "target"));

	if (!*target && (*path != '/' || (adds && fd < 0)))
		return error_set(err, -EUSAGE, "this takes an absolute path, and to watch, the open file; use profctl");

	const struct watch_request flags = { json_get_bool(params, "rearm"), json_get_bool(params, "resume"),
					     json_get_bool(params, "unprotected"), json_get_bool(params, "lines"),
					     json_is_false(json_object_get(params, "lines")) };
	if (adds && json_get_bool(params, "dry_run"))
		return watch_list_dry_run(service->watch_list, *target ? target : path, fd, flags, result, err) < 0
			       ? err->code
			       : request_reply(result, err);
	if (*target)
		return (adds ? watch_list_add_target(service->watch_list, target, flags, result, err)
			     : watch_list_remove_target(service->watch_list, target, result, err)) < 0
			       ? err->code
			       : request_reply(result, err);
	if ((adds ? watch_list_add(service->watch_list, path, fd, flags, result, err)
		  : watch_list_remove(service->watch_list, path, fd, result, err)) < 0)
		return err->code;
	return request_reply(result, err);
}

/* The worker answers the other methods. */
static int (*const answers[METHODS])(const struct service *service, const struct request *request,
				     struct error *err) = {
	[METHOD_BOOST] = answer_boost,	 [METHOD_DOCTOR] = answer_doctor,   [METHOD_FINISH] = answer_finish,
	[METHOD_IMPORT] = answer_staged, [METHOD_MERGE] = answer_merge,	    [METHOD_UNWATCH] = answer_watch,
	[METHOD_WATCH] = answer_watch,	 [METHOD_WATCHES] = answer_watches, [METHOD_ADD_SYMBOLS] = answer_add_symbols,
	[METHOD_FORGET] = answer_forget,
};

/* METHODS if there is none that a client may ask for. `watch` without a path lists the watches. */
static enum method_id method_of(const json_t *message)
{
	const enum method_id id = method_find(json_get_text(message, "method"));

	if (id == METHOD_WATCH && !*json_get_text(json_object_get(message, "params"), "path") &&
	    !*json_get_text(json_object_get(message, "params"), "target"))
		return METHOD_WATCHES;
	return id < METHODS && methods[id].needs != RIGHT_INTERNAL ? id : METHODS;
}

enum job_lane request_lane(const json_t *message)
{
	const enum method_id id = method_of(message);

	return id < METHODS ? methods[id].lane : LANE_WORK;
}

static int refuse_method(const char *name, struct error *err)
{
	struct suggestion suggestion = { .typed = name };

	for (enum method_id id = 0; id < METHODS; id++)
		if (methods[id].needs != RIGHT_INTERNAL)
			suggestion_offer(&suggestion, methods[id].name);
	return error_set(err, -EUSAGE, "profd %s has no method '%s'; try '%s', or restart it after an upgrade",
			 PROFD_VERSION, name, suggestion.best ? suggestion.best : "status");
}

/* The types of the fields that the daemon reads itself. JSON_TRUE stands for false too. */
static int check_types(const json_t *object, struct error *err)
{
	static const struct {
		const char *name;
		json_type type;
		const char *kind;
	} fields[] = {
		{ "method", JSON_STRING, "a string" },
		{ "params", JSON_OBJECT, "an object" },
		{ "frequency_hz", JSON_INTEGER, "a whole number" },
		{ "duration", JSON_STRING, "a string" },
		{ "path", JSON_STRING, "a string" },
		{ "target", JSON_STRING, "a string" },
		{ "dry_run", JSON_TRUE, "true or false" },
		{ "rearm", JSON_TRUE, "true or false" },
		{ "resume", JSON_TRUE, "true or false" },
		{ "unprotected", JSON_TRUE, "true or false" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		const json_t *value = json_object_get(object, fields[i].name);

		if (value && (json_is_boolean(value) ? JSON_TRUE : json_typeof(value)) != fields[i].type)
			return error_set(err, -EUSAGE, "\"%s\" must be %s", fields[i].name, fields[i].kind);
	}
	return 0;
}

static int dispatch(const struct service *service, struct request *request, struct error *err)
{
	static const struct method envelope = { "a request", .params = "version method params" };
	const json_t *message = request->message, *params = json_object_get(message, "params");

	if (json_get_count(message, "version") != WIRE_VERSION)
		return error_set(err, -EUSAGE, "a request needs \"version\": %d, which is what profd %s speaks",
				 WIRE_VERSION, PROFD_VERSION);
	if (method_check_params(&envelope, message, err) < 0 || check_types(message, err) < 0 ||
	    store_check_in_place(service->store, err) < 0)
		return err->code;
	request->method = method_of(message);
	if (request->method == METHODS)
		return refuse_method(json_get_text(message, "method"), err);

	const struct method *method = &methods[request->method];
	if (request->peer.right < method->needs)
		return error_set(err, -EACCES,
				 "%s changes what profd does or stores, which only root and the daemon's user may; "
				 "use sudo, or a database of your own with --db",
				 method->name);
	if (method_check_params(method, params, err) < 0 || check_types(params, err) < 0)
		return err->code;
	if (method->flags & NEEDS_WATCHES && !service->watch_list)
		return error_set(err, -EUSAGE, "only a running daemon watches; leave out --db, or use record --probe");
	return (answers[request->method] ?: answer_query)(service, request, err);
}

int request_answer(const struct service *service, struct request *request)
{
	struct error err;
	int fd = dispatch(service, request, &err);

	return fd >= 0 ? fd : request_refuse(&err);
}
