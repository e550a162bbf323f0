#include "store/retention/deploys.h"

#include "store/sql.h"

/* What ends sooner is no service. That also keeps the processes of a build out of the sort. */
#define MIN_LIFE_NS (5 * NS_PER_SECOND)
/* A service that starts more often is a periodic job. */
#define MIN_UPTIME_NS (600 * NS_PER_SECOND)

struct deploys store_list_deploys(struct store *store, int64_t origin_id)
{
	SQL_ROWS *row =
		sql_open(store,
			 "WITH run AS (SELECT *, ifnull(seen_ns - started_ns, ?3) AS life_ns,"
			 " ifnull(container, iif(unit GLOB '*.service', unit, NULL)) AS service FROM process"
			 " WHERE origin_id = ?1 AND started_ns AND executable_id AND life_ns >= ?2),"
			 " step AS (SELECT started_ns, executable_id != lag(executable_id) OVER kin OR image != "
			 "lag(image) OVER kin"
			 " OR (service NOTNULL AND ancestors GLOB ' 1:*' AND lag(life_ns) OVER kin >= ?3"
			 " AND started_ns > lag(started_ns) OVER kin) AS is_deploy FROM run"
			 " WINDOW kin AS (PARTITION BY rtrim(comm, '0123456789.-_v'), service ORDER BY started_ns, id))"
			 " SELECT DISTINCT started_ns FROM step WHERE is_deploy ORDER BY 1",
			 sql_int(origin_id), sql_int(MIN_LIFE_NS), sql_int(MIN_UPTIME_NS));
	struct deploys deploys = { 0 };

	for (struct deploy deploy; sql_read(store, row, deploy.time_ns);)
		vec_push(&deploys, deploy);
	return deploys;
}
