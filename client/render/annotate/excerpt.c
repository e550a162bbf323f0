#include "client/render/annotate/excerpt.h"

#include "client/source_file.h"

/* A function of up to so many instructions is shown whole, and an excerpt ends once it has as many. */
#define SHORT_INSTRUCTIONS 150
#define ENOUGH_PERCENT 95

struct ranked {
	json_t *block;
	double share;
	size_t position, instructions;
};

DEFINE_VEC(ranking, struct ranked)

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	return COMPARE(b->share, a->share) ?: COMPARE(a->position, b->position);
}

void annotate_hide_cold(json_t *result)
{
	const json_t *blocks = json_object_get(result, "blocks");
	CLEANUP(ranking_clear) struct ranking ranking = { 0 };
	size_t instructions = 0, shown = 0;
	double whole = 0, share = 0;

	json_each_at(i, block, blocks) {
		const json_t *code = json_object_get(block, "instructions");
		bool is_wanted = !json_object_get(result, "inlined");

		json_each(instruction, code)
			is_wanted |= json_get_bool(instruction, "in_inlined");
		json_put(block, "hidden", json_true());
		if (!is_wanted)
			continue;
		vec_push(&ranking, { block, json_get_real(block, "share"), i, json_array_size(code) });
		instructions += json_array_size(code);
		whole += json_get_real(block, "share");
	}
	vec_sort(&ranking, compare_ranked);

	const bool is_short = instructions <= SHORT_INSTRUCTIONS;

	instructions = 0;
	vec_each(ranked, &ranking) {
		if (!is_short && (instructions >= SHORT_INSTRUCTIONS || share > whole * ENOUGH_PERCENT / 100))
			break;
		json_object_del(ranked->block, "hidden");
		instructions += ranked->instructions;
		share += ranked->share;
		shown++;
	}
	if (shown < json_array_size(blocks))
		json_put(result, "excerpt", json_pack("{so sf}", "blocks", json_count(shown), "share", share));
}

static void add_file(const char *path, const json_t *instructions, const char *root)
{
	CLEANUP(source_file_clear) struct source_file file = { 0 };
	json_auto_t *landmarks = json_array();
	struct error err;

	json_each(instruction, instructions)
		json_array_append(landmarks, json_object_get(instruction, "line"));
	if (source_file_find(&file, path, root, landmarks, &err) < 0) {
		if (err.code == -ESTALE)
			log_line("warning: %s", err.message);
		return;
	}
	json_each(instruction, instructions) {
		CLEANUP(freep) char *text = source_file_line(&file, json_get_count(instruction, "line"));

		json_put(instruction, "source", json_text(text + strspn(text, " ")));
	}
}

void annotate_add_source(json_t *result, const char *root)
{
	json_auto_t *by_file = json_object();
	const char *path;
	json_t *instructions;

	json_each(block, json_object_get(result, "blocks"))
		json_each(instruction, json_object_get(block, "instructions")) {
			if (!*(path = json_get_text(instruction, "file")))
				continue;
			if (!json_object_get(by_file, path))
				json_put(by_file, path, json_array());
			json_array_append(json_object_get(by_file, path), instruction);
		}
	json_object_foreach(by_file, path, instructions)
		add_file(path, instructions, root);
}
