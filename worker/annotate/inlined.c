#include "worker/annotate/inlined.h"

#include "analysis/binary/demangle.h"
#include "analysis/binary/go/table.h"
#include "analysis/heat/function_heat.h"
#include "common/base/wire/json_list.h"
#include "worker/stacks/symbolizer.h"

static bool is_called(const char *label, const char *wanted)
{
	return function_label_fits(label, wanted, false) || function_label_fits(label, wanted, true);
}

int annotate_choose_host(const struct selection *selection, const char *wanted, struct chosen_function *ret,
			 json_t *result, struct error *err)
{
	CLEANUP(named_stacks_clear) struct named_stacks named = { .keeps_namesakes_apart = true };

	if (selection_read_flat(selection, &named.stacks, err) < 0 || symbolize(selection, true, &named, err) < 0)
		return err->code;

	CLEANUP(freep) struct count *in_host = xcalloc(named.frames.count + 1, sizeof(*in_host));
	CLEANUP(freep) bool *fits = xcalloc(named.frames.count + 1, sizeof(*fits));
	uint64_t samples = 0, hosts = 0;
	uint32_t best = 0;

	vec_each(frame, &named.frames)
		fits[frame - named.frames.items] =
			!selection->binaries.items[frame->binary_at].current_id && is_called(frame->name, wanted);
	vec_each(count, &named.stacks.counts) {
		const struct place place = named.places[count->node];
		const struct frame_line *lines = &named.lines.items[place.first_line];
		uint32_t i = 1;

		while (i < place.depth && !fits[lines[i].frame])
			i++;
		if (i == place.depth || !named.frames.items[lines->frame].vaddr)
			continue;
		hosts += !in_host[lines->frame].count;
		samples = count_add(samples, count->count);
		count_merge(&in_host[lines->frame], &(struct count){ .count = count->count, .weight = count->weight });
		if (in_host[lines->frame].weight >= in_host[best].weight)
			best = lines->frame;
	}
	if (!hosts)
		return 0;
	*ret = (struct chosen_function){ &selection->binaries.items[named.frames.items[best].binary_at],
					 named.frames.items[best].vaddr };
	json_put(result, "inlined",
		 json_pack("{so so so so}", "name", json_text(wanted), "hosts", json_count(hosts), "samples",
			   json_count(samples), "samples_here", json_count(in_host[best].count)));
	return 1;
}

void annotate_mark_inlined(const struct annotated_binary *binary, const char *wanted, json_t *result)
{
	CLEANUP(inline_stacks_freep)
	struct inline_stacks *stacks = binary->debug_info ? inline_stacks_new(binary->debug_info) : NULL;
	CLEANUP(source_frames_clear) struct source_frames frames = { 0 };

	json_each(block, json_object_get(result, "blocks"))
		json_each(instruction, json_object_get(block, "instructions")) {
			const uint64_t vaddr = json_get_address(instruction, "address");

			if (!stacks || !inline_stacks_at(stacks, vaddr, &frames))
				go_table_frames(go_table_of(binary->program->file), vaddr, &frames);
			for (size_t i = 1; i < frames.count; i++) {
				CLEANUP(freep) char *label = demangle(frames.items[i].name);

				if (is_called(label, wanted))
					json_put(instruction, "in_inlined", json_true());
			}
		}
}
