#include "daemon/lifecycle.h"

#include <signal.h>
#include <sys/resource.h>

#include "collector/probes/probe_access.h"
#include "common/base/child.h"
#include "daemon/containers/node_files.h"
#include "daemon/reload.h"
#include "daemon/room.h"
#include "daemon/server/listener.h"
#include "daemon/server/server.h"
#include "daemon/server/status.h"
#include "daemon/supervisor.h"
#include "daemon/upkeep/schedule.h"
#include "store/recovery.h"

DEFINE_CLEANUP(struct event_base *, event_base_free)
DEFINE_CLEANUP(struct event *, event_free)

static void service_clear(struct service *service)
{
	watch_list_stop(service->watch_list);
	collector_stop(service->collector);
	writer_free(service->writer);
	watch_list_free(service->watch_list);
	collector_free(service->collector);
	json_decref(service->plan);
	symbol_finder_free(service->symbol_finder);
	store_free(service->store);
	closep(&service->worker.program_fd);
	if (service->worker.copied_format)
		closep(&service->worker.copy_fd);
	free(service->cache.directory);
}

/* A command that only reads must not change the file, which may be a snapshot, or in use by the earlier release. */
static int copy_old_database(struct service *service, int client_fd, struct error *err)
{
	CLEANUP(closep) int fd = scratch_file(NULL);
	json_auto_t *result = NULL;

	/* Nothing may be writable here. */
	if (fd < 0)
		fd = memory_file(NULL, 0);
	if (fd < 0)
		return error_set(err, fd, "cannot make a temporary file: %m");

	struct worker_request work = { .method = METHOD_MIGRATE,
				       .database = store_path(service->store),
				       .files = &(struct fd_list){ &fd, 1 },
				       .cancel_fd = client_fd };
	int r = worker_ask(&service->worker, &work, &result, err);
	if (r < 0)
		return error_prefix(err, "an earlier release's file is read through a copy in $TMPDIR or /tmp");
	service->worker.copied_format = store_old_format(service->store);
	service->worker.copy_fd = TAKE_FD(fd);
	return 0;
}

static int open_store(struct service *service, struct error *err)
{
	const char *path = service->config->now->database;

	if (service->role == SERVICE_FILE)
		return store_open(path, STORE_LOCAL, &service->store, err);
	if (service->role != SERVICE_DAEMON)
		return store_open_noting_loss(path, service->role == SERVICE_EDIT ? STORE_EDITOR : STORE_DAEMON,
					      &service->store, err);
	if (make_parent_directory(path, 0700) < 0 && (errno == ENOSPC || errno == EDQUOT))
		return error_set(err, -errno, "cannot make the directory of %s: %m", path);
	return store_open_sound(path, &service->store, err);
}

/* Each part starts before those that hand data to it: first the writer, then the probes, then the collector. */
static int start_sampling(struct service *service, struct error *err)
{
	const bool is_daemon = service->role == SERVICE_DAEMON;
	const struct examiner examiner = { service->worker, service->config };
	const struct writer_setup writing = { service->collector, service->store, &service->cache, service->config,
					      &service->upkeep,	  examiner,	  is_daemon };
	const struct monitor_setup watching = { &service->config->now->watch, service->collector, is_daemon };

	if (probes_claim(store_path(service->store), true, err) < 0)
		log_line("warning: %s", err->message);
	service->plan =
		status_describe_plan(&service->config->now->sampling, collector_status(service->collector).plan);
	inspector_name_containers(collector_inspector(service->collector), node_find_container);
	if (writer_new(writing, &service->writer, err) < 0 ||
	    watch_list_new(watching, examiner, service->writer, service->store, &service->cache, &service->watch_list,
			   err) < 0 ||
	    collector_start(service->collector, writer_offer, writer_want_tables, service->writer, err) < 0)
		return err->code;
	return watch_list_start(service->watch_list, err);
}

static int service_init(struct service *service, int client_fd, struct error *err)
{
	enum service_role role = service->role;
	bool samples = role == SERVICE_DAEMON || role == SERVICE_RECORD;
	const struct config *config = service->config->now;

	service->started_ns = clock_wall_ns();
	service->worker = (struct worker_setup){
		.program_fd = child_open_program("profd-worker", WORKER_DIRECTORY, err),
		/* Without a daemon to protect, the user's patience is the limit. */
		.timeout_ns = samples ? config->worker_timeout_ns : NS_PER_DAY,
		.memory_bytes = config->worker_memory_bytes,
		.has_config_file = role == SERVICE_DAEMON,
	};
	if (service->worker.program_fd < 0)
		return err->code;
	/* Even registers may hold bytes of a sampled stack. The kernel starts no core handler at a limit of 1. */
	if (samples && config->sampling.enabled && config->sampling.stacks)
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 1, 1 });
	/* First, so that a refusal leaves no empty database behind. */
	if (samples && collector_new(&config->sampling, config->flush_interval_ns, &service->collector, err) < 0)
		return err->code;
	if (open_store(service, err) < 0)
		return err->code;
	service->worker.store = service->store;
	if (store_old_format(service->store) && copy_old_database(service, client_fd, err) < 0)
		return err->code;

	/* A recording leaves one file behind, not a directory of copies as well. */
	service->cache.directory = xasprintf("%s.binaries", store_path(service->store));
	service->cache.max_bytes = role == SERVICE_DAEMON ? MIN(config->cache_bytes, config->max_bytes / 4) : 0;
	service->upkeep = (struct upkeep){ service->store, &service->cache, service->config, role == SERVICE_DAEMON };
	if (role == SERVICE_DAEMON) {
		cache_trim(&service->cache, 0);
		upkeep_now(service->store);
	}
	if (samples && start_sampling(service, err) < 0)
		return err->code;
	service->symbol_finder = symbol_finder_new(&service->upkeep, &service->worker, service->writer);
	return 0;
}

/* Returns 1 if it was stopped while it waited for room. */
static int start_daemon(struct service *service, struct event_base *loop, int listener_fd, struct error *err)
{
	for (bool logged = false; service_init(service, -1, err) < 0; logged = true) {
		/* From the collector, ENOSPC means something other than a full disk. */
		if (!service->collector || (err->code != -ENOSPC && err->code != -EDQUOT))
			return err->code;
		service_clear(service);
		*service =
			(struct service){ .role = service->role, .config = service->config, .worker.program_fd = -1 };
		error_prefix(err, "profd waits for room on the disk, and samples nothing until then");
		if (!logged)
			log_line("%s", err->message);
		if (!room_wait(loop, listener_fd, service->config->now->database, err))
			return 1;
	}
	return 0;
}

static void log_start(const struct service *service)
{
	const struct collector_status status = collector_status(service->collector);
	json_auto_t *note = status_describe_target(&status);

	if (!service->config->now->sampling.enabled) {
		log_line("watching without sampling, into %s; listening on %s", store_path(service->store),
			 service->config->now->socket);
		return;
	}
	log_line("sampling %s at %d Hz (%s) into %s; listening on %s", status.plan->event, (int)status.rate.current_hz,
		 json_get_text(service->plan, "target"), store_path(service->store), service->config->now->socket);
	vec_each(reason, &status.plan->reasons)
		log_line("%s", *reason);
	if (json_string_length(note))
		log_line("%s", json_string_value(note));
}

static void on_stop_signal(evutil_socket_t signal_number, short what, void *loop)
{
	event_base_loopbreak(loop);
}

/* The ping shows that the event loop runs, and the collector too. */
static void on_ping_due(evutil_socket_t fd, short what, void *service)
{
	if (collector_is_alive(((const struct service *)service)->collector))
		supervisor_notify("WATCHDOG=1");
}

static int serve(const struct service *service, struct event_base *loop, int listener_fd, int client_fd,
		 struct error *err)
{
	struct schedule *schedule = NULL;
	struct jobs *jobs;

	if (jobs_new(loop, &jobs, err) < 0)
		return err->code;

	struct server *server = server_new(loop, jobs, service);
	int r = 0;
	if (listener_fd >= 0) {
		server_listen(server, listener_fd);
		r = schedule_new(loop, jobs, &service->upkeep, &service->worker, service->writer,
				 service->symbol_finder, &schedule, err);
	} else {
		server_adopt_parent(server, client_fd);
	}

	CLEANUP(event_freep) struct event *ping = event_new(loop, -1, EV_PERSIST, on_ping_due, (void *)service);
	int64_t ping_ns = supervisor_ping_interval_ns();
	if (ping_ns)
		event_add(ping, &(struct timeval){ ping_ns / NS_PER_SECOND, ping_ns % NS_PER_SECOND / 1000 });
	if (r == 0)
		supervisor_notify("READY=1");
	if (r == 0 && event_base_dispatch(loop) < 0)
		r = error_set(err, -errno, "the event loop failed: %m");
	supervisor_notify("STOPPING=1");

	watch_list_stop(service->watch_list);
	writer_hurry(service->writer);
	server_cancel(server);
	schedule_cancel(schedule);
	jobs_free(jobs);
	schedule_free(schedule);
	server_free(server);
	return r;
}

int service_run(const struct config *config, enum service_role role, int client_fd, struct error *err)
{
	CLEANUP(event_base_freep) struct event_base *loop = event_base_new();

	if (!loop)
		return error_set(err, -errno, "cannot create an event loop: %m");

	/* Before anything is sampled, so that even an early stop ends with a flush. */
	CLEANUP(event_freep) struct event *terminate = evsignal_new(loop, SIGTERM, on_stop_signal, loop);
	CLEANUP(event_freep) struct event *interrupt = evsignal_new(loop, SIGINT, on_stop_signal, loop);
	CLEANUP(reloader_clear) struct reloader reloader = { .live.now = config, .first = config };
	CLEANUP(event_freep)
	struct event *hangup = role == SERVICE_DAEMON ? evsignal_new(loop, SIGHUP, reloader_run, &reloader)
						      : evsignal_new(loop, SIGHUP, on_stop_signal, loop);
	event_add(terminate, NULL);
	event_add(hangup, NULL);
	event_add(interrupt, NULL);

	CLEANUP(service_clear) struct service service = { .role = role, .config = &reloader.live };
	CLEANUP(listener_clear) struct listener listener = { .fd = -1 };
	if (role == SERVICE_DAEMON && listener_open(&listener, config->socket, err) < 0)
		return err->code;

	int r = role == SERVICE_DAEMON ? start_daemon(&service, loop, listener.fd, err)
				       : service_init(&service, client_fd, err);
	if (r != 0)
		return MIN(r, 0);
	reloader.collector = service.collector;
	if (role == SERVICE_DAEMON)
		log_start(&service);
	if (serve(&service, loop, listener.fd, client_fd, err) < 0)
		return err->code;
	collector_stop(service.collector);
	r = writer_finish(service.writer, err);
	return watch_list_check_stored(service.watch_list, err) < 0 ? err->code : r;
}
