/* Examines the host as the daemon sees it, or without a daemon as the user does. */
#include "client/render/doctor.h"
#include "client/command.h"

static int ask_daemon(const struct invocation *invocation, json_t **ret, struct error *err)
{
	if (options_get(&invocation->options, "db"))
		return error_set(err, -ENOTCONN, "--db uses no daemon");
	return command_ask(invocation, "doctor", NULL, ret, err);
}

static int run_doctor(const struct invocation *invocation, struct error *err)
{
	CLEANUP(session_clear) struct session session = SESSION_CLOSED;
	struct terminal terminal = terminal_for(stdout);
	json_auto_t *result = NULL;
	struct error absent;
	bool daemon = ask_daemon(invocation, &result, &absent) == 0;

	if (!daemon && (session_start_child(&session, "doctor", (const char *[]){ NULL }, err) < 0 ||
			session_call(&session, "doctor", NULL, NULL, &result, err) < 0))
		return err->code;

	json_t *checks = json_object_get(result, "checks");
	json_t *check =
		json_pack("{ss ss so}", "id", "daemon", "status", daemon ? "ok" : "warning", "message",
			  json_textf(daemon ? "The daemon answers. The checks below are of its rights (uid %u)."
					    : "No daemon answers. The checks below are of your own rights (uid %u).",
				     (unsigned)json_get_count(result, "uid")));
	if (!daemon)
		json_put(check, "remedy", json_text(absent.message));
	json_array_insert_new(checks, 0, check);
	if (invocation->json)
		command_print_json(stdout, result);
	else
		doctor_print(&terminal, result);

	for (size_t i = 0; i < json_array_size(checks); i++)
		if (streq(json_get_text(json_array_get(checks, i), "status"), "error"))
			return EXIT_FAILURE;
	return 0;
}

const struct command command_doctor = {
	.name = "doctor",
	.summary = "show what this host allows, and how to allow the rest",
	.run = run_doctor,
};
