#include "collector/pipeline/addr_space.h"
#include "tests/unit/fake_machine.h"
#include "tests/unit/test.h"

#define PAGES 512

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

static bool is_kept(const void *dropped, const struct mapping *mapping)
{
	return mapping->image != dropped;
}

static void test_the_latest_mapping_owns_each_address(void **state)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		uint64_t random = seed, base = seed % 2 ? UINT64_MAX - PAGES : 0;
		struct addr_space space = { 0 }, child = { 0 };
		struct page model[PAGES] = { 0 }, child_model[PAGES] = { 0 };
		struct image *images[8];

		for (size_t i = 0; i < ARRAY_SIZE(images); i++)
			images[i] = image_new(IMAGE_FILE, "/file");
		for (int step = 1; step <= 600; step++) {
			uint64_t start = test_random(&random) % PAGES, offset = test_random(&random) % 1000;
			uint64_t size = 1 + test_random(&random) % MIN(PAGES - start, step % 190 ? 3 : PAGES);
			struct image *image = images[test_random(&random) % ARRAY_SIZE(images)];

			addr_space_insert(&space,
					  &(struct mapping){ base + start, base + start + size, offset, image });
			for (uint64_t page = 0; page < size; page++)
				model[start + page] = (struct page){ image, offset + page };
			if (step % 70 == 0) {
				addr_space_retain(&space, is_kept, image);
				for (uint64_t page = 0; page < PAGES; page++)
					model[page].image = model[page].image == image ? NULL : model[page].image;
			}
			if (step % 10 == 0)
				assert_matches(&space, model, base);
			if (step % 110 == 0) {
				assert_matches(&child, child_model, base);
				addr_space_clear(&child);
				addr_space_copy(&child, &space);
				memcpy(child_model, model, sizeof(model));
				assert_int_equal(addr_space_total(), space.count);
			}
		}
		addr_space_clear(&space);
		assert_matches(&child, child_model, base);
		addr_space_clear(&child);
		assert_int_equal(addr_space_total(), 0);
		for (size_t i = 0; i < ARRAY_SIZE(images); i++) {
			assert_int_equal(images[i]->references, 1);
			image_unref(images[i]);
		}
	}
}

static enum image_kind kind_at(struct machine *machine, int32_t pid, uint64_t address)
{
	const struct mapping *mapping = addr_space_find(&task_table_get(&machine->tasks, pid)->space, address);

	return mapping ? mapping->image->kind : IMAGE_UNMAPPED;
}

static void test_a_process_with_too_many_mappings_loses_only_its_anonymous_ones(void **state)
{
	const uint64_t top = UINT64_C(1) << 40, count = 270000;
	struct machine machine;

	fake_machine_init(&machine, MIB);
	fake_machine_map(&machine, 1, "/jit", 4096, 4096, 0);
	for (uint64_t i = 0; i < count; i++) {
		fake_machine_map(&machine, 1, "//anon", top - i * 8192, 4096, 0);
		if (i >= 50000 && i < 50100)
			machine_apply(&machine, &(struct perf_record){ .type = RECORD_FORK,
								       .pid = (int32_t)i,
								       .tid = (int32_t)i,
								       .parent_pid = 1 });
	}
	fake_machine_map(&machine, 2, "/other", 4096, 4096, 0);
	assert_int_equal(kind_at(&machine, 2, 4096), IMAGE_FILE);
	assert_int_equal(kind_at(&machine, 1, 4096), IMAGE_FILE);
	assert_int_equal(kind_at(&machine, 1, top - (count - 1) * 8192), IMAGE_ANONYMOUS);
	assert_int_equal(kind_at(&machine, 50099, top), IMAGE_ANONYMOUS);
	assert_true(machine.tasks.dropped_mappings > 0 && addr_space_total() < 100000);
	fake_machine_clear(&machine);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_latest_mapping_owns_each_address),
		cmocka_unit_test(test_a_process_with_too_many_mappings_loses_only_its_anonymous_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
