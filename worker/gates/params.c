#include "worker/gates/params.h"

#include "common/base/text/quantity.h"
#include "common/base/text/user_file.h"
#include "worker/files.h"
#include "worker/gates/diagnostics.h"

static int read_diff(struct query *query, size_t number, const char *name, struct unified_diff *diff, struct error *err)
{
	CLEANUP(offer_clear)
	struct offer offer =
		files_ask(&query->client, json_pack("{ss so}", "want", "text", "number", json_count(number)));
	char *text;

	if (!offer.fds.count)
		return error_set(err, -EUSAGE, "this takes the name of a file that the client provides; use profctl");
	if (user_file_text(offer.fds.items[0], name, MAX_DIFF_BYTES, &text, err) < 0)
		return err->code;
	return unified_diff_parse(diff, text, name, err);
}

int gates_read_params(struct query *query, size_t diff_number, struct review *review, struct unified_diff *diff,
		      struct error *err)
{
	const char *name = NULL, *format = json_get_text(query->params, "format");
	struct blind_gate *blind = &review->blind_gate;

	blind->ns = -1;
	if (query_get_bool(query, "fail_on_new", &review->gates_new, err) < 0 ||
	    query_get_text(query, "fail_blind", &blind->text, err) < 0 ||
	    query_get_text(query, "check_diff", &name, err) < 0)
		return err->code;
	if (review->gates_new && !review->has_baseline)
		return error_set(err, -EUSAGE, "--fail-on-new needs a --baseline to tell what is new");
	if (blind->text && (strchr(blind->text, '%') ? parse_percent(blind->text, &blind->ppm, err)
						     : parse_duration(blind->text, &blind->ns, err)) < 0)
		return error_prefix(err, "--fail-blind");
	if (!name)
		return 0;
	if (review->has_baseline || review_has_gate(review))
		return error_set(err, -EUSAGE, "--check-diff takes no baseline and no other gate");
	if (*format && !streq(format, "json") && !diagnostics_have_format(format))
		return error_set(err, -EUSAGE, "--check-diff writes text, json, gnu or sarif");
	return read_diff(query, diff_number, name, diff, err) < 0 ? error_prefix(err, "--check-diff") : 0;
}
