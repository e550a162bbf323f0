#include "client/render/coverage/why.h"

#include <inttypes.h>

#include "client/render/labels.h"

static void end_with_place(FILE *out, const json_t *object)
{
	if (json_object_get(object, "file"))
		fprintf(out, "  %s:%" PRIu64, json_get_text(object, "file"), json_get_count(object, "line"));
	fputc('\n', out);
}

static void print_site(FILE *out, const json_t *site)
{
	const char *kind = json_get_text(site, "kind");

	if (streq(kind, "export"))
		fprintf(out, "    %s is exported", json_get_text(site, "target"));
	else
		fprintf(out, "    %s %s %s", json_get_text(site, "holder"), streq(kind, "call") ? "names" : "holds",
			json_get_text(site, "target"));
	end_with_place(out, site);
}

static void print_function(FILE *out, const json_t *binary, const json_t *function)
{
	const json_t *chain = json_object_get(function, "chain"), *cut = json_object_get(function, "cut");
	const size_t count = json_array_size(json_object_get(cut, "functions"));

	fprintf(out, "%s in %s: %s", json_get_text(function, "name"), json_get_text(binary, "path"),
		json_get_text(function, "state"));
	end_with_place(out, function);
	if (!chain) {
		fputs("  This build's references were not stored. Give `profctl symbols` the binary, or watch it "
		      "again.\n",
		      out);
		return;
	}
	fputs(json_array_size(chain) ? "  What keeps it:\n" : "  Nothing in the binary names it.\n", out);
	json_each(site, chain)
		print_site(out, site);
	if (cut) {
		fprintf(out, "  It goes with the %s cut %s, of %s in %zu function%s%s\n", json_get_text(cut, "kind"),
			json_get_text(cut, "id"), size_label(cut, "bytes").text, count, count == 1 ? "" : "s",
			json_array_size(json_object_get(cut, "sites")) ? ", whose sites are:" : ".");
		json_each(site, json_object_get(cut, "sites"))
			print_site(out, site);
	} else if (json_get_bool(function, "listed")) {
		fputs("  It is in no cut: code that is ignored, used elsewhere or not judged needs it, or too much "
		      "else "
		      "does.\n",
		      out);
	} else {
		fputs("  It is not listed as dead.\n", out);
	}
}

void why_print(const struct terminal *terminal, const json_t *report)
{
	const char *gap = "";

	json_each(binary, json_object_get(report, "binaries")) {
		json_each(function, json_object_get(binary, "why")) {
			fputs(gap, terminal->out);
			print_function(terminal->out, binary, function);
			gap = "\n";
		}
		if (json_get_count(binary, "why_omitted"))
			fprintf(terminal->out, "\n%s more have that name; give its scope or its parameters too.\n",
				count_label(binary, "why_omitted").text);
	}
}
