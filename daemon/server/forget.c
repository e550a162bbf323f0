#include "daemon/server/forget.h"

#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "common/base/wire/json_list.h"
#include "store/evidence/forget.h"

/* As long as --min-watched asks for by default. */
#define RETIRED_AFTER_NS (7 * NS_PER_DAY)

struct forgetting {
	const char *name; /* inert */
	bool force;
	const json_t *watches;
	json_t *result;
};

static int check(const struct forgetting *forgetting, const struct forgettable *program, struct error *err)
{
	const int64_t idle_ns = clock_wall_ns() - program->last_ns;

	if (!program->builds.count)
		return error_set(err, -ENOENT, "no program has the path or name %s; `profctl binaries` lists them",
				 forgetting->name);
	if (program->is_ambiguous)
		return error_set(err, -EUSAGE, "%s fits several programs, such as %s and %s; give one path",
				 forgetting->name, *program->paths.items, *vec_last(&program->paths));
	json_each(watch, forgetting->watches)
		vec_each(path, &program->paths)
			if (streq(*path, json_get_text(watch, "path")))
				return error_set(err, -EBUSY, "%s is still watched; run `profctl unwatch` on it first",
						 *path);
	if (idle_ns < RETIRED_AFTER_NS && !forgetting->force)
		return error_set(err, -EBUSY,
				 "%s ran as late as %s, and source that only it runs would be called dead in other "
				 "programs; add --force if it is retired",
				 forgetting->name, format_time(program->last_ns).text);
	return 0;
}

static int forget(struct store *store, void *context, struct error *err)
{
	const struct forgetting *forgetting = context;

	store_begin(store, STORE_WRITE);

	CLEANUP(forgettable_clear) struct forgettable program = store_find_forgettable(store, forgetting->name);
	const int refusal = check(forgetting, &program, err);

	if (!refusal)
		json_object_update_new(forgetting->result,
				       json_pack("{so so so so}", "paths", json_texts(&program.paths), "builds",
						 json_count(program.builds.count), "records",
						 json_count(store_forget(store, &program)), "namesakes",
						 json_texts(&program.namesakes)));
	return store_end(store, err) < 0 ? err->code : refusal;
}

int answer_forget(const struct service *service, const struct request *request, struct error *err)
{
	const json_t *params = json_object_get(request->message, "params");
	CLEANUP(freep) char *name = text_inert(json_get_text(params, "path"));

	if (!*name || service->role == SERVICE_FILE)
		return error_set(err, -EUSAGE, "forget takes the path or file name of one program; use profctl");
	/* The last samples and probe hits must go too. */
	if (service->writer && writer_sync(service->writer, STORE_PATIENCE_NS, err) < 0)
		return err->code;

	json_auto_t *watches = service->watch_list ? watch_list_describe(service->watch_list) : NULL;
	json_auto_t *result = json_object();
	struct forgetting forgetting = { name, json_get_bool(params, "force"), watches, result };
	const int r = service->writer ? writer_run(service->writer, forget, &forgetting, err)
				      : forget(service->store, &forgetting, err);

	return r < 0 ? r : request_reply(result, err);
}
