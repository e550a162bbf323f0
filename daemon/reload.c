#include "daemon/reload.h"

#include "collector/live/pmu/event_name.h"
#include "common/base/text/text.h"
#include "daemon/supervisor.h"

static int apply(struct reloader *reloader, struct config *config, struct error *err)
{
	const struct config *first = reloader->first;
	struct event_spec event;

	if (config_load(config, first->path, first->flags, err) < 0 ||
	    (config->sampling.event && event_name_resolve(config->sampling.event, &event, err) < 0) ||
	    collector_reconfigure(reloader->collector, &config->sampling, config->flush_interval_ns, err) < 0)
		return err->code;
	config_log_deferred(first, config);
	reloader->live.now = config;
	return 0;
}

void reloader_run(int signal_number, short what, void *context)
{
	struct reloader *reloader = context;

	if (!reloader->collector) {
		log_line("cannot reload before there is room to start; restart profd instead");
		return;
	}

	struct config *config = xcalloc(1, sizeof(*config));
	struct error err;

	supervisor_notify("RELOADING=1\nMONOTONIC_USEC=%lld", (long long)(clock_monotonic_ns() / 1000));
	if (apply(reloader, config, &err) == 0) {
		vec_push(&reloader->loaded, config);
		reloader->live.reload_error = NULL;
		log_line("reloaded the settings");
		supervisor_notify("READY=1\nSTATUS=");
		return;
	}

	char *cause = text_inert(err.message);
	vec_push(&reloader->refusals, cause);
	reloader->live.reload_error = cause;
	config_clear(config);
	free(config);
	log_line("the old settings stay in force: %s", cause);
	supervisor_notify("READY=1\nSTATUS=The old settings stay in force: %s", cause);
}

void reloader_clear(struct reloader *reloader)
{
	vec_each(config, &reloader->loaded) {
		config_clear(*config);
		free(*config);
	}
	vec_clear(&reloader->loaded);
	strings_clear(&reloader->refusals);
}
