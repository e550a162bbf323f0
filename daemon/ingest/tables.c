#include "daemon/ingest/tables.h"

#include "collector/live/image_file.h"
#include "common/base/debug_search.h"

static void make_table(const struct examiner *examiner, struct inspector *inspector, struct table_order *order)
{
	const bool vdso = order->image->kind == IMAGE_VDSO;
	struct file_version version;
	CLEANUP(closep)
	int fd = vdso ? open_own_vdso() : inspector_open(inspector, order->image, &order->place, &version);
	json_auto_t *result = NULL;
	struct error err;

	if (fd < 0)
		return;

	const int r = worker_ask(&examiner->worker,
				 &(struct worker_request){ .method = METHOD_UNWIND_TABLE,
							   .files = &(struct fd_list){ &fd, 1 },
							   .outputs[0] = &order->bytes,
							   .cancel_fd = -1 },
				 &result, &err);
	const bool changed = !vdso && !image_file_unchanged(fd, &version);
	/* A shortage of ours says nothing about the file. */
	order->try_others = changed || r == -EMFILE || r == -ENFILE || r == -ENOMEM || r == -EAGAIN;
	if (r < 0 || changed)
		bytes_clear(&order->bytes);
	if (r < 0 && !order->try_others)
		log_line("call stacks end in %s: %s", order->image->path, err.message);
}

void tables_make_next(const struct examiner *examiner, struct collector *collector, const struct filter_links *links)
{
	struct inspector *inspector = collector_inspector(collector);
	struct table_order *order = table_shelf_take_order(collector_tables(collector));

	if (!order)
		return;
	if (!process_has_facts(order->process))
		inspector_wait(inspector);
	order->try_others = true;
	if (filter_keeps_image(&examiner->config->now->filter, links, order->process, order->executable, order->image))
		make_table(examiner, inspector, order);
	table_shelf_answer(collector_tables(collector), order);
}
