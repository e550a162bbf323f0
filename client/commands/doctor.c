/* Examines the host as the daemon sees it, or without a daemon as the user does. */
#include "client/render/doctor.h"
#include "client/command.h"

static int run_doctor(const struct invocation *invocation, struct error *err)
{
	CLEANUP(session_clear) struct session session = SESSION_CLOSED;
	json_auto_t *result = NULL;
	struct error absent = { .message = "--db uses no daemon" };
	bool daemon = !options_get(&invocation->options, "db") &&
		      command_ask(invocation, "doctor", NULL, &result, &absent) == 0;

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
	command_print(invocation, doctor_print, result);

	json_each(item, checks)
		if (streq(json_get_text(item, "status"), "error"))
			return EXIT_FAILURE;
	return 0;
}

const struct command command_doctor = {
	.name = "doctor",
	.summary = "show what this host allows, and how to allow the rest",
	.run = run_doctor,
};
