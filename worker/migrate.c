/* Copies a database of an earlier release in today's format. The file may be anyone's, so the worker does it. */
#include "store/store.h"
#include "worker/query.h"

int run_migrate(struct query *query, json_t *result, struct error *err)
{
	if (!query->store || query->files.count != 1)
		return error_set(err, -EUSAGE, "migrate takes a database, and a descriptor for its copy");
	return store_migrate_copy(query->store, query->files.items[0], err);
}
