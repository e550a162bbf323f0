/* profd's command line. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "collector/live/pmu/event_name.h"
#include "collector/probes/probe_access.h"
#include "common/base/child.h"
#include "daemon/lifecycle.h"
#include "daemon/server/status.h"
#include "daemon/supervisor.h"
#include "daemon/worker.h"

static const struct option_spec flags[] = {
	{ "config", "FILE", "settings, which the other flags override (" DEFAULT_CONFIG ")" },
	{ "db", "FILE", "the database (/var/lib/profd/profd.db)" },
	{ "socket", "PATH", "where profctl finds us (" DEFAULT_SOCKET ")" },
	{ "pid", "N...", "sample this process and its descendants; repeatable" },
	{ "cgroup", "PATH...", "sample this cgroup and those below it; repeatable" },
	{ "sampling", "WHEN", "off to take no samples and only watch (on)" },
	{ "event", "NAME", "a libpfm4 event name (cycles, else cpu-clock)" },
	{ "frequency", "HZ", "samples a second on each busy CPU (99)" },
	{ "cpu-budget", "SHARE", "of the host's CPUs; above it the rate is lowered; or off (1%)" },
	{ "branches", "WHEN", "sample branch records: auto, on or off (auto)" },
	{ "stacks", "WHICH", "call stacks: auto for a fifth of the samples, all or off (auto)" },
	{ "flush-interval", "TIME", "how often samples are stored (10s)" },
	{ "analysis-interval", "TIME", "how often reports are recomputed (5m)" },
	{ "host-id", "ID", "what tells this host from others in a fleet (/etc/machine-id)" },
	{ "host-name", "NAME", "what reports call this host (its host name)" },
	{ "check-config", NULL, "print the settings in force and exit" },
	{ "remove-probes", NULL, "delete what a killed profd left in tracefs, and exit" },
	{ "version", NULL, "print the release and exit" },
	{ "help", NULL, "print this and exit" },
	{ NULL },
};

/* How profctl starts us when there is no daemon: record, file, edit, doctor or check. Not an interface. */
static const struct option_spec private_flags[] = { { "child", "ROLE" }, { NULL } };

/* access() and perf_event_open() go by the real ids, and a worker could not drop a real id of root. */
static int become_effective_user(struct error *err)
{
	const uid_t uid = geteuid();
	const gid_t gid = getegid();

	if ((getgid() != gid && setresgid(gid, gid, gid) < 0) || (getuid() != uid && setresuid(uid, uid, uid) < 0))
		return error_set(
			err, -errno,
			"cannot make the real user and group the effective ones: %m; start profd with both alike");
	return 0;
}

static void prepare_process(void)
{
	struct rlimit files;

	prctl(PR_SET_NAME, "profd");
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* Left to itself, glibc raises the threshold and then keeps a big window's memory for good. */
	mallopt(M_MMAP_THRESHOLD, 256 * KIB);
	mallopt(M_ARENA_MAX, 2);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

/* Hands the client's one request and its files to a worker. `database` may be NULL. */
static int ask_worker_once(const struct config *config, enum method_id method, const char *database, struct error *err)
{
	CLEANUP(closep) int program_fd = child_open_program("profd-worker", WORKER_DIRECTORY, err);
	CLEANUP(wire_clear) struct wire client = { .fd = CHILD_CHANNEL_FD };
	json_auto_t *request = NULL, *result = NULL;

	if (program_fd < 0 || wire_receive(&client, MIB, &request, err) < 0 ||
	    worker_ask(&(struct worker_setup){ program_fd, NS_PER_DAY, config->worker_memory_bytes },
		       &(struct worker_request){ .method = method,
						 .database = database,
						 .params = json_object_get(request, "params"),
						 .files = &client.fds,
						 .cancel_fd = client.fd },
		       &result, err) < 0)
		return err->code;

	json_auto_t *reply = wire_result(result);
	return wire_send(client.fd, reply, NULL, err);
}

static int serve_parent(const struct options *options, const char *role, struct error *err)
{
	CLEANUP(config_clear) struct config config = { 0 };

	if (streq(role, "doctor")) {
		json_auto_t *result = status_doctor(), *reply = wire_result(result);

		return wire_send(CHILD_CHANNEL_FD, reply, NULL, err);
	}
	if (config_load(&config, NULL, options, err) < 0)
		return err->code;
	/* The others end after a request or two, and would spend them on page faults. */
	if (!streq(role, "record")) {
		mallopt(M_MMAP_THRESHOLD, 16 * MIB);
		mallopt(M_TRIM_THRESHOLD, 32 * MIB);
		mallopt(M_ARENA_MAX, 1); /* a thread's own grows by a system call for each page */
	}
	/* A recording is short, and its rate was asked for. */
	config.sampling.cpu_budget_ppm = 0;
	config.sampling.recording = true;
	if (!options_get(options, "stacks"))
		config.sampling.stacks = STACKS_ALL;
	if (streq(role, "check"))
		return ask_worker_once(&config, METHOD_CHECK_FILES, NULL, err);
	if (streq(role, "pull"))
		return ask_worker_once(&config, METHOD_PULL, options_get(options, "db"), err);
	return service_run(&config,
			   streq(role, "record") ? SERVICE_RECORD
			   : streq(role, "edit") ? SERVICE_EDIT
						 : SERVICE_FILE,
			   CHILD_CHANNEL_FD, err);
}

/* A failure to start goes to profctl as the answer to its first request. */
static int run_child(const struct options *options, const char *role, struct error *err)
{
	CLEANUP(closep) int client_fd = fcntl(CHILD_CHANNEL_FD, F_DUPFD_CLOEXEC, 0);

	if (serve_parent(options, role, err) == 0)
		return 0;

	json_auto_t *reply = wire_error(err);
	return wire_send(client_fd, reply, NULL, NULL) < 0 ? err->code : 0;
}

static int check_config(const struct config *config, struct error *err)
{
	struct event_spec event;

	if (config->sampling.event && event_name_resolve(config->sampling.event, &event, err) < 0)
		return err->code;
	config_print(config, stdout);
	return 0;
}

static int run(int argc, char **argv, struct error *err)
{
	CLEANUP(options_clear) struct options options = { 0 };
	CLEANUP(config_clear) struct config config = { 0 };

	if (options_parse(&options, (const struct option_spec *[]){ flags, private_flags, NULL }, argc - 1, argv + 1,
			  false, err) < 0)
		return err->code;
	if (options.operands.count)
		return error_set(err, -EUSAGE,
				 "unexpected argument '%s'; commands go to profctl, and --help lists profd's options",
				 options.operands.items[0]);
	if (options_get(&options, "help")) {
		puts("Usage: profd [OPTION]...\n\n"
		     "Samples the whole host, or the given processes or cgroups, and answers profctl.\n");
		options_print_help(stdout, flags);
		puts("\nSee profd(8) and profd.conf(5).");
		return 0;
	}
	if (options_get(&options, "version")) {
		puts("profd " PROFD_VERSION);
		return 0;
	}

	const char *role = options_get(&options, "child"), *path = options_get(&options, "config");
	if (become_effective_user(err) < 0)
		return err->code;
	prepare_process();
	probes_drop_privilege();
	if (role)
		return run_child(&options, role, err);
	/* A unit or a wrapper may put its own options first, and that must not keep the daemon from starting. */
	vec_each(given, &options.given)
		if (given->overridden)
			log_line("warning: --%s is given twice, so '%s' gives way to '%s'", given->name, given->value,
				 options_get(&options, given->name));
	/* A file that is there but out of reach may hold filters, so that is an error. */
	if (!path && (lstat(DEFAULT_CONFIG, &(struct stat){ 0 }) == 0 || errno == EACCES))
		path = DEFAULT_CONFIG;
	if (config_load(&config, path, &options, err) < 0)
		return err->code;
	if (options_get(&options, "check-config"))
		return check_config(&config, err);
	if (options_get(&options, "remove-probes"))
		return probes_claim(config.database, false, err);
	supervisor_init();
	return service_run(&config, SERVICE_DAEMON, -1, err);
}

int main(int argc, char **argv)
{
	struct error err;

	json_setup();
	if (run(argc, argv, &err) == 0)
		return 0;
	log_line("%s", err.message);
	return err.code == -EUSAGE ? 2 : 1;
}
