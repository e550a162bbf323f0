#include "collector/addr_space.h"
#include "tests/unit/test.h"

#define PAGES 64

struct page {
	const struct image *image;
	uint64_t file_offset;
};

static void assert_matches(struct addr_space *space, const struct page *model, uint64_t base)
{
	for (uint64_t page = 0; page < PAGES; page++) {
		const struct mapping *found = addr_space_find(space, base + page);

		assert_ptr_equal(found ? found->image : NULL, model[page].image);
		assert_ptr_equal(addr_space_overlap(space, base + page, base + page + 1), found);
		if (found)
			assert_int_equal(found->file_offset + (base + page - found->start), model[page].file_offset);
	}
}

static void test_the_latest_mapping_owns_each_address(void **state)
{
	for (uint64_t seed = 0; seed < 200; seed++) {
		uint64_t random = seed, base = seed % 2 ? UINT64_MAX - PAGES : 0;
		struct addr_space space = { 0 }, child = { 0 };
		struct page model[PAGES] = { 0 };
		struct image *images[24];

		for (size_t i = 0; i < ARRAY_SIZE(images); i++) {
			uint64_t start = test_random(&random) % PAGES, offset = test_random(&random) % 1000;
			uint64_t size = 1 + test_random(&random) % MIN(PAGES - start, 20);

			images[i] = image_new(IMAGE_FILE, "/file");
			addr_space_insert(&space,
					  &(struct mapping){ base + start, base + start + size, offset, images[i] });
			for (uint64_t page = 0; page < size; page++)
				model[start + page] = (struct page){ images[i], offset + page };
			assert_matches(&space, model, base);
		}
		addr_space_copy(&child, &space);
		addr_space_clear(&space);
		assert_matches(&child, model, base);
		addr_space_clear(&child);
		for (size_t i = 0; i < ARRAY_SIZE(images); i++) {
			assert_int_equal(images[i]->references, 1);
			image_unref(images[i]);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_the_latest_mapping_owns_each_address) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
