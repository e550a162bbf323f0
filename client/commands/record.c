/* Samples a command, processes or cgroups into a file, through a profd of its own. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "client/command.h"
#include "client/render/coverage/watches.h"
#include "client/render/labels.h"
#include "client/watching.h"
#include "common/base/child.h"
#include "common/base/text/quantity.h"

#define DEFAULT_RECORDING "profd.db"

static const struct option_spec options[] = {
	{ "pid", "N...", "sample a running process and its descendants instead of a command" },
	{ "cgroup", "PATH...", "sample a cgroup and those below it instead of a command" },
	{ "duration", "TIME", "stop sampling after this long (at its exit or Ctrl-C)" },
	{ "frequency", "HZ", "samples a second (99)" },
	{ "event", "NAME", "a libpfm4 event name (cycles, else cpu-clock)" },
	{ "branches", "WHEN", "sample branch records: auto, on or off (auto)" },
	{ "stacks", "WHICH", "call stacks: all, auto for a fifth of the samples, or off (all)" },
	{ "probe", NULL, "also probe the program's functions, for coverage and deadcode" },
	{ "lines", NULL, "with --probe, probe basic blocks too, for lines and inlined functions" },
	{ "unprotected", NULL, "probe even if readers of the file cannot be kept from the probes" },
	{ NULL },
};

/* The command's process. It waits at a gate until sampling has begun, so that its first instruction counts. */
struct subject {
	pid_t pid;
	bool ours;
	int gate, exec_failure;
};

static _Noreturn void become_command(char **argv, bool json, int gate, int exec_failure)
{
	char go;

	if (read(gate, &go, 1) != 1)
		_exit(EXIT_FAILURE);
	if (json)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	execvp(argv[0], argv);
	write_all(exec_failure, &errno, sizeof(errno));
	_exit(127);
}

static int subject_fork(struct subject *subject, char **argv, bool json, struct error *err)
{
	int gate[2], failure[2];

	if (pipe2(gate, O_CLOEXEC) < 0 || pipe2(failure, O_CLOEXEC) < 0 || (subject->pid = fork()) < 0)
		return error_set(err, -errno, "cannot start %s: %m", argv[0]);
	if (!subject->pid) {
		close(gate[1]);
		become_command(argv, json, gate[0], failure[1]);
	}
	close(gate[0]);
	close(failure[1]);
	*subject = (struct subject){ subject->pid, true, gate[1], failure[0] };
	return 0;
}

static int subject_release(struct subject *subject, const char *name, struct error *err)
{
	int cause = 0;

	if (subject->ours &&
	    (write_all(subject->gate, "", 1) < 0 || read(subject->exec_failure, &cause, sizeof(cause)) > 0))
		return error_set(err, -cause, "cannot run %s: %m", name);
	return 0;
}

static void subject_clear(struct subject *subject)
{
	closep(&subject->gate);
	closep(&subject->exec_failure);
	if (subject->ours)
		child_wait(subject->pid);
}

static pid_t pid_at(const json_t *pids, size_t index)
{
	return (pid_t)json_integer_value(json_array_get(pids, index));
}

static int start_sampling(const struct options *given, const char *database, const json_t *pids,
			  struct session *session, struct error *err)
{
	static const char *const passed_on[] = { "cgroup", "frequency", "event", "branches", "stacks" };
	CLEANUP(strings_clear) struct strings arguments = { 0 };

	vec_push(&arguments, xasprintf("--db=%s", database));
	for (size_t i = 0; i < json_array_size(pids); i++)
		vec_push(&arguments, xasprintf("--pid=%d", pid_at(pids, i)));
	vec_each(option, &given->given)
		for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
			if (streq(option->name, passed_on[i]))
				vec_push(&arguments, xasprintf("--%s=%s", option->name, option->value));
	vec_push(&arguments, NULL);
	return session_start_child(session, "record", (const char *const *)arguments.items, err);
}

/* The file that execvp() will run, or NULL. */
static char *find_program(const char *name)
{
	if (strchr(name, '/'))
		return xstrdup(name);
	for (const char *next = getenv("PATH") ?: "/bin:/usr/bin";; next++) {
		int length = (int)strcspn(next, ":");
		CLEANUP(freep) char *path = xasprintf("%.*s%s%s", length, next, length ? "/" : "", name);
		struct stat status;

		if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && eaccess(path, X_OK) == 0)
			return TAKE(path);
		if (!*(next += length))
			return NULL;
	}
}

/* `name` is the command's, or NULL for a running process. */
static int start_probing(struct session *session, const char *name, pid_t pid, const struct options *given,
			 struct error *err)
{
	CLEANUP(freep) char *path = name ? find_program(name) : xasprintf("/proc/%d/exe", pid);
	json_auto_t *result = NULL;

	if (!path)
		return error_set(err, -ENOENT, "cannot run %s: %m", name);
	if (watching_start(session, path, given, &result, err) < 0)
		return err->code;
	command_print_warnings(result);
	if (!name && json_get_bool(json_array_get(json_object_get(result, "watches"), 0), "needs_restart"))
		log_line("warning: its start-up went unseen, so no function can be reported as never entered");
	return 0;
}

/* A descriptor for the first of the processes from *next on that still exists; -ESRCH if none does. */
static int open_next_process(const json_t *pids, size_t *next)
{
	while (*next < json_array_size(pids)) {
		int fd = (int)syscall(SYS_pidfd_open, pid_at(pids, (*next)++), 0);

		if (fd >= 0 || errno != ESRCH)
			return MAX(fd, -1);
	}
	return -ESRCH;
}

/* Until all the processes have ended, the time is up, profd dies or we are told to stop. Returns the signal, if any. */
static int wait_for_end(const struct subject *subject, const json_t *pids, const struct session *session,
			int64_t duration_ns)
{
	int64_t deadline_ns = clock_monotonic_ns() + duration_ns;
	struct signalfd_siginfo received = { 0 };
	sigset_t stops;

	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGHUP);
	sigprocmask(SIG_BLOCK, &stops, NULL);

	CLEANUP(closep) int signals = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
	size_t next = 0;
	CLEANUP(closep) int process = json_array_size(pids) ? open_next_process(pids, &next) : -1;

	for (int64_t left_ns = duration_ns; process != -ESRCH && (!duration_ns || left_ns > 0);
	     left_ns = deadline_ns - clock_monotonic_ns()) {
		struct pollfd fds[] = { { signals, POLLIN }, { session->wire.fd, POLLIN }, { process, POLLIN } };

		poll(fds, ARRAY_SIZE(fds), duration_ns ? (int)MIN(left_ns / NS_PER_MS + 1, INT32_MAX) : -1);
		if (fds[0].revents || fds[1].revents)
			break;
		if (fds[2].revents) {
			close(process);
			process = open_next_process(pids, &next);
		}
	}

	/* Ctrl-C has reached the command by itself; a signal sent to us alone has not. */
	if (read(signals, &received, sizeof(received)) > 0 && subject->ours && received.ssi_code != SI_KERNEL)
		kill(subject->pid, (int)received.ssi_signo);
	sigprocmask(SIG_UNBLOCK, &stops, NULL);
	return (int)received.ssi_signo;
}

static void print_summary(const struct invocation *invocation, const char *database, const json_t *status)
{
	const json_t *daemon = json_object_get(status, "daemon"), *stacks = json_object_get(daemon, "call_stacks");
	uint64_t samples = json_get_count(daemon, "samples"), lost = json_get_count(daemon, "lost");

	command_print_warnings(status);
	if (invocation->json) {
		json_auto_t *summary =
			json_pack("{so sO sO sO sO sO sO}", "database", json_text(database), "samples",
				  json_object_get(daemon, "samples"), "lost", json_object_get(daemon, "lost"), "event",
				  json_object_get(daemon, "event"), "mode", json_object_get(daemon, "mode"), "pids",
				  json_object_get(daemon, "pids"), "cgroups", json_object_get(daemon, "cgroups"));

		command_print_json(stdout, summary);
	}
	json_each(watch, json_object_get(status, "watches")) {
		CLEANUP(freep) char *summary = watch_summary(watch);

		if (streq(json_get_text(watch, "state"), "armed"))
			log_line("%s functions have run and %s have not; see profctl --db %s deadcode --min-watched 0",
				 count_label(watch, "known").text, count_label(watch, "armed").text, database);
		else
			log_line("warning: at the end, the program was %s", summary);
	}
	if (lost)
		log_line("warning: %s samples were lost; lower --frequency", format_count(lost).text);
	if (100 * json_get_count(stacks, "lost") > json_get_count(stacks, "stacks"))
		log_line("warning: %s call stacks were lost, and %s kept; lower --frequency, or raise ulimit -l",
			 count_label(stacks, "lost").text, count_label(stacks, "stacks").text);
	if (samples < 100)
		log_line("warning: that is few samples; raise --frequency, or record for longer");
	if (json_get_count(status, "samples") > samples)
		log_line("added %s samples of %s to earlier ones; for these alone: profctl --db %s heatmap --since %s",
			 format_count(samples).text, json_get_text(daemon, "event"), database,
			 json_get_text(daemon, "started"));
	else
		log_line("recorded %s samples of %s; next: profctl --db %s heatmap", format_count(samples).text,
			 json_get_text(daemon, "event"), database);
}

static int read_options(const struct invocation *invocation, json_t **pids, int64_t *duration_ns, struct error *err)
{
	const struct options *given = &invocation->options;
	const char *duration = options_get(given, "duration");

	if (options_get(given, "socket"))
		return error_set(err, -EUSAGE, "record uses no daemon; name the file to record into with --db");
	if (command_get_pids(given, 1, pids, err) < 0)
		return err->code;
	if (duration && parse_duration(duration, duration_ns, err) < 0)
		return error_prefix(err, "--duration");
	if (duration && !*duration_ns)
		return error_set(err, -EUSAGE, "--duration must be above 0; leave it out to record until the end");
	if (!!given->operands.count + !!json_array_size(*pids) + !!options_get(given, "cgroup") != 1)
		return error_set(err, -EUSAGE,
				 "record takes either a command (record -- make), --pid N or --cgroup PATH");
	if (options_get(given, "probe") && options_get(given, "cgroup"))
		return error_set(err, -EUSAGE,
				 "--probe needs to know the program; give a command or --pid instead of --cgroup");
	if (options_get(given, "unprotected") && !options_get(given, "probe"))
		return error_set(err, -EUSAGE, "--unprotected applies only with --probe");
	if (options_get(given, "lines") && !options_get(given, "probe"))
		return error_set(err, -EUSAGE, "--lines applies only with --probe");
	return 0;
}

static int run_record(const struct invocation *invocation, struct error *err)
{
	CLEANUP(subject_clear) struct subject subject = { .gate = -1, .exec_failure = -1 };
	CLEANUP(session_clear) struct session session = SESSION_CLOSED;
	const char *database = options_get(&invocation->options, "db") ?: DEFAULT_RECORDING;
	char **argv = invocation->options.operands.items;
	json_auto_t *pids = NULL, *ready = NULL, *status = NULL;
	int64_t duration_ns = 0;

	if (read_options(invocation, &pids, &duration_ns, err) < 0)
		return err->code;
	if (argv[0] && subject_fork(&subject, argv, invocation->json, err) < 0)
		return err->code;
	if (argv[0])
		json_array_append_new(pids, json_integer(subject.pid));
	if (start_sampling(&invocation->options, database, pids, &session, err) < 0 ||
	    session_call(&session, "status", NULL, NULL, &ready, err) < 0)
		return err->code;
	for (size_t i = 0; options_get(&invocation->options, "probe") && i < json_array_size(pids); i++)
		if (start_probing(&session, argv[0], pid_at(pids, i), &invocation->options, err) < 0)
			return err->code;
	if (subject_release(&subject, argv[0], err) < 0)
		return err->code;

	const char *note = json_get_text(json_object_get(ready, "daemon"), "target_note");
	if (!argv[0] && *note)
		log_line("warning: %s", note);
	if (!argv[0] && !duration_ns && isatty(STDERR_FILENO))
		log_line("recording until %sCtrl-C", json_array_size(pids) ? "the exit or " : "");

	int stopped_by = wait_for_end(&subject, pids, &session, duration_ns);
	if (session_call(&session, "finish", NULL, NULL, &status, err) < 0 || session_finish(&session, err) < 0)
		return err->code;
	print_summary(invocation, database, status);
	if (!subject.ours)
		return 0;

	int outcome = child_wait(subject.pid);
	subject.ours = false;
	if (!outcome || stopped_by)
		return 0;
	if (WIFSIGNALED(outcome))
		return error_set(err, -ECHILD, "%s died (%s); its samples are stored", argv[0],
				 strsignal(WTERMSIG(outcome)));
	return error_set(err, -ECHILD, "%s exited with status %d; its samples are stored", argv[0],
			 WEXITSTATUS(outcome));
}

const struct command command_record = {
	.name = "record",
	.operands = "[--] COMMAND [ARGUMENT]...",
	.summary = "sample a command, process or cgroup into ./" DEFAULT_RECORDING ", with no daemon",
	.runs_program = true,
	.options = options,
	.run = run_record,
};
