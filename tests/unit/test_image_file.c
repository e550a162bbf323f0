/* Telling a mapped file by what stat() says of it. */
#include "tests/unit/test.h"

#include <sys/sysmacros.h>

#include "collector/live/image_file.h"

static bool matches(struct file_id mapped, dev_t device, uint64_t inode)
{
	return image_file_has_inode(&(struct image){ .file = mapped },
				    &(struct stat){ .st_dev = device, .st_ino = inode });
}

static void test_an_overlay_may_add_its_layer_to_the_inode(void **state)
{
	const struct file_id on_disk = { 8, 1, 1234 }, on_overlay = { 0, 40, 1234 };
	const uint64_t layer = UINT64_C(1) << 62;

	assert_true(matches(on_disk, makedev(8, 1), 1234));
	assert_false(matches(on_disk, makedev(8, 2), 1234));
	assert_false(matches(on_disk, makedev(8, 1), layer | 1234));
	assert_true(matches(on_disk, makedev(0, 40), 1234));
	assert_true(matches(on_disk, makedev(0, 40), layer | 1234));
	assert_false(matches(on_disk, makedev(0, 40), layer | 1235));
	/* Where perf names the overlay's own inode, the same number in another layer is another file. */
	assert_false(matches(on_overlay, makedev(0, 40), layer | 1234));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_an_overlay_may_add_its_layer_to_the_inode) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
