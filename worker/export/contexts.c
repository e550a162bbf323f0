#include "worker/export/contexts.h"

#include "store/stacks/read.h"
#include "worker/stacks/symbolizer.h"

int context_input_read(const struct selection *selection, const struct stored_binary *binary, struct context_input *ret,
		       struct error *err)
{
	struct store_filter filter = selection->filter;

	ret->binary_id = filter.binary_id = binary->id;
	store_read_stacks(selection->store, &filter, &ret->stacks);
	store_read_placed_branches(selection->store, &filter, &ret->placed);
	if (store_check(selection->store, err) < 0)
		return err->code;
	if (ret->stacks.counts.count)
		return 0;
	stacks_explain_absence(err);
	return error_prefix(err, "--contexts");
}
