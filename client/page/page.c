#include "client/page/page.h"

#include <pthread.h>

#include "client/coverage_request.h"
#include "client/page/html.h"
#include "client/render/coverage/source.h"
#include "common/base/text/text.h"

#define MAX_REGIONS 20000
#define MAX_IN_DETAIL 200
#define LEAST_FRAME_PPM 500

/* Every part resolves the same selector, and so would repeat the same warnings. */
static void keep_new_warnings(json_t *data, json_t *part)
{
	json_t *kept = json_object_get(data, "warnings");

	json_each(warning, json_object_get(part, "warnings")) {
		bool known = false;

		json_each(other, kept)
			known |= json_equal(warning, other);
		if (!known)
			json_array_append(kept, warning);
	}
	json_object_del(part, "warnings");
}

/* Puts the method's result into the data, or else the reason why there is none. */
static int ask_part(const struct invocation *invocation, const char *method, json_t *params, json_t *data,
		    struct error *err)
{
	json_t *part = NULL;
	int r = command_ask_silently(invocation, method, params, &part, err);

	if (r < 0)
		part = json_pack("{so}", "reason", json_text(err->message));
	keep_new_warnings(data, part);
	json_put(data, method, part);
	return r;
}

static int ask_heat(const struct invocation *invocation, json_t *params, json_t *data, struct error *err)
{
	json_auto_t *own = json_copy(params);

	json_put(own, "packed", json_boolean(!invocation->json));

	int r = ask_part(invocation, "page", own, data, err);

	if (r != -ENODATA)
		return r;
	log_line("warning: the page has no heat: %s", err->message);
	return 0;
}

/* An array is a fraction of the size of an object, and there may be hundreds of thousands. */
static void add_rows(json_t *rows, const json_t *functions, const char *finding)
{
	json_each(function, functions)
		json_array_append_new(rows, json_pack("[s s s o o s o b]", json_get_text(function, "name"), finding,
						      json_get_text(function, "file"),
						      json_count(json_get_count(function, "line")),
						      json_count(json_get_count(function, "size")),
						      json_get_text(function, "address"),
						      json_count(json_get_count(function, "watched_ns") / 1000000),
						      json_get_bool(function, "shared_source")));
}

static void add_region_rows(json_t *rows, const json_t *regions)
{
	json_each(region, regions)
		json_array_append_new(
			rows,
			json_pack("[s s s o o s o b o O?]", json_get_text(region, "function"),
				  json_get_bool(region, "error_path") ? "error-path" : "dead-region",
				  json_get_text(region, "file"), json_count(json_get_count(region, "line")),
				  json_count(json_get_count(region, "size")), "",
				  json_count(json_get_count(region, "watched_ns") / 1000000), false,
				  json_count(json_get_count(region, "last_line")), json_object_get(region, "guard")));
}

static void keep_largest(json_t *binary, const char *key, const char *omitted_key)
{
	json_t *list = json_object_get(binary, key);

	if (json_array_size(list) > MAX_IN_DETAIL)
		json_put(binary, omitted_key,
			 json_count(json_get_count(binary, omitted_key) + json_array_size(list) - MAX_IN_DETAIL));
	while (json_array_size(list) > MAX_IN_DETAIL)
		json_array_remove(list, json_array_size(list) - 1);
}

/* Pages get passed around, so they hold source only if the user names a checkout. It uses up the regions. */
static void put_dead_lines(json_t *binary, const char *root)
{
	json_auto_t *copy = json_copy(binary);
	CLEANUP(freep) char *text = NULL;
	size_t size;
	const struct terminal terminal = { text_stream_open(&text, &size), .columns = 160 };

	keep_largest(copy, "regions", "regions_omitted");
	json_object_del(copy, "regions_omitted");
	regions_print(&terminal, copy, root);
	text_stream_close(terminal.out);
	json_put(binary, "dead_lines", json_string(text));
}

static void condense_deadcode(json_t *report, const char *root)
{
	static const struct {
		const char *key, *finding;
	} lists[] = {
		{ "functions", "never-entered" },	{ "maybe_inlined", "maybe-inlined" },
		{ "used_elsewhere", "used-elsewhere" }, { "inlining_unknown", "inlining-unknown" },
		{ "startup_only", "startup-only" },
	};

	json_each(binary, json_object_get(report, "binaries")) {
		json_t *rows = json_array();

		for (size_t j = 0; j < ARRAY_SIZE(lists); j++) {
			add_rows(rows, json_object_get(binary, lists[j].key), lists[j].finding);
			json_object_del(binary, lists[j].key);
		}
		add_region_rows(rows, json_object_get(binary, "regions"));
		json_put(binary, "rows", rows);
		keep_largest(binary, "cuts", "cuts_omitted");
		if (root)
			put_dead_lines(binary, root);
		json_object_del(binary, "landmarks");
		json_object_del(binary, "regions");
		json_object_del(binary, "groups");
	}
}

static int ask_verdicts(const struct invocation *invocation, json_t *params, json_t *data, struct error *err)
{
	CLEANUP(fd_list_close) struct fd_list texts = { 0 };
	struct invocation asking = *invocation;
	const char *root = options_get(&invocation->options, "source-root");

	asking.texts = &texts;
	if (ask_part(invocation, "check", params, data, err) == -EUSAGE ||
	    deadcode_put_options(invocation, params, &texts, err) < 0)
		return err->code;
	json_put(params, "region_limit", json_count(MAX_REGIONS));
	json_put(params, "watched_only", json_boolean(!invocation->json));
	json_put(params, "landmarks", json_boolean(root));

	int r = ask_part(&asking, "deadcode", params, data, err);

	/* A mistake of the user's fails the command. Any other failure is explained on the page. */
	if (r < 0)
		return r == -EUSAGE || starts_with(err->message, "--ignore") ? r : 0;
	condense_deadcode(json_object_get(data, "deadcode"), root);
	return 0;
}

/* The parts that a second thread asks for meanwhile. It shares no JSON with the first. */
struct side_parts {
	const struct invocation *invocation;
	json_t *params, *data;
};

/* A failure is explained on the page. A bad selector fails the other parts too. */
static void *ask_side_parts(void *argument)
{
	const struct side_parts *side = argument;
	struct error ignored;

	ask_part(side->invocation, "density", side->params, side->data, &ignored);
	json_put(side->params, "min_ppm", json_count(LEAST_FRAME_PPM));
	ask_part(side->invocation, "stacks", side->params, side->data, &ignored);
	return NULL;
}

/* Two at a time, which is as many as the daemon works on for one user. */
static int ask_all_parts(const struct invocation *invocation, json_t *params, json_t *data, struct error *err)
{
	json_auto_t *side_params = json_deep_copy(params), *side_data = json_pack("{s[]}", "warnings");
	struct side_parts side = { invocation, side_params, side_data };
	pthread_t thread;
	const bool is_started = pthread_create(&thread, NULL, ask_side_parts, &side) == 0;
	const int r = ask_heat(invocation, params, data, err) ?: ask_verdicts(invocation, params, data, err);

	if (is_started)
		pthread_join(thread, NULL);
	else if (r == 0)
		ask_side_parts(&side);
	keep_new_warnings(data, side_data);
	json_object_update(data, side_data);
	return r;
}

static int write_page(const struct invocation *invocation, bool with_verdicts, struct error *err)
{
	CLEANUP(output_clear) struct output output = { 0 };
	json_auto_t *params = NULL, *data = json_pack("{ss s[]}", "release", PROFD_VERSION, "warnings");

	if (command_selector(invocation, &params, err) < 0 ||
	    output_open(&output, options_get(&invocation->options, "output"), err) < 0)
		return err->code;
	if (!invocation->json && isatty(fileno(output.file)))
		return error_set(err, -EUSAGE, "a page is for a browser, not a terminal; add --output FILE.html");
	json_put(data, "selector", json_copy(params));
	if ((with_verdicts ? ask_all_parts : ask_heat)(invocation, params, data, err) < 0)
		return err->code;
	command_print_warnings(data);
	if (invocation->json)
		command_print_json(output.file, data);
	else if (html_write(output.file, data, err) < 0)
		return err->code;
	return output_commit(&output, err);
}

int page_write_heat(const struct invocation *invocation, struct error *err)
{
	static const char *const refused[] = { "function",   "min-address", "max-address",
					       "block-size", "line-size",   "stored" };

	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		if (options_get(&invocation->options, refused[i]))
			return error_set(err, -EUSAGE,
					 "--format html holds all the heat and zooms in the browser; leave out --%s",
					 refused[i]);
	return write_page(invocation, false, err);
}

int page_write_report(const struct invocation *invocation, struct error *err)
{
	return write_page(invocation, true, err);
}
