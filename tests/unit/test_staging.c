/* The daemon takes nothing from a worker's database that it would not take from a stranger's snapshot. */
#include "common/base/io.h"
#include "store/schema/validate.h"
#include "store/sql.h"
#include "tests/unit/test.h"

static int open_after(const char *script, struct error *err)
{
	CLEANUP(store_freep) struct store *staging = NULL;
	CLEANUP(closep) int fd = memory_file(NULL, 0);
	CLEANUP(store_freep) struct store *opened = NULL;

	assert_int_equal(store_new_staging(&staging, err), 0);
	sql_script(staging, "PRAGMA foreign_keys = OFF; PRAGMA ignore_check_constraints = ON");
	sql_script(staging, script);
	assert_int_equal(store_check(staging, err), 0);
	assert_int_equal(store_save_staging(staging, fd, err), 0);
	return store_open_staging(fd, NULL, &opened, err);
}

static void test_only_a_sound_database_is_opened(void **state)
{
	static const struct {
		const char *script, *fault;
	} cases[] = {
		{ "DROP TABLE layout; CREATE VIEW layout AS SELECT 1", "tables" },
		{ "INSERT INTO layout VALUES (7, 0, 0, x'00')", "missing" },
	};
	struct error err;

	assert_int_equal(open_after("SELECT 1", &err), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(open_after(cases[i].script, &err), -EPROTO);
		assert_non_null(strstr(err.message, cases[i].fault));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_only_a_sound_database_is_opened) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
