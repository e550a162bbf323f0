/* What needs a descriptor's tricks. The oracle tests compare the contents with binutils. */
#include <elf.h>
#include <sys/auxv.h>

#include "analysis/binary/elf/elf_file.h"
#include "common/base/io.h"
#include "tests/unit/test.h"

/* A small real program. */
static struct bytes read_program(void)
{
	CLEANUP(closep) int fd = open_regular("/bin/true");
	struct bytes program = { 0 };

	assert_int_equal(read_to_end(fd, 64 * MIB, &program), 0);
	return program;
}

static void test_vdso_is_read_without_moving_the_file_position(void **state)
{
	const Elf64_Ehdr *vdso = (const void *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(performance-no-int-to-ptr) */
	CLEANUP(closep) int fd = memory_file(vdso, vdso->e_shoff + vdso->e_shnum * sizeof(Elf64_Shdr));
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(freep) char *hash = NULL;
	enum name_source names;
	int found = 0;

	lseek(fd, 7, SEEK_SET);
	assert_int_equal(elf_file_open(dup(fd), &file, NULL), 0);
	assert_int_equal(elf_file_code_hash(file, &hash, NULL), 0);
	assert_int_equal(elf_file_read_layout(file, &layout, &names, NULL), 0);
	assert_int_equal(lseek(fd, 0, SEEK_CUR), 7);
	assert_int_equal(names, NAMES_DYNSYM);
	vec_each(function, &layout->functions)
		found += strstr(layout_string(layout, function->name), "gettimeofday") != NULL;
	assert_int_equal(found, 1);
}

/* An ELF file that is all one code segment, large enough to be hashed on a thread. */
static int large_program(void)
{
	CLEANUP(freep) uint8_t *image = xcalloc(4, MIB);
	const Elf64_Phdr code = { .p_type = PT_LOAD, .p_flags = PF_X, .p_filesz = 4 * MIB };
	const Elf64_Ehdr header = { .e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
				    .e_type = ET_DYN,
				    .e_phoff = sizeof(header),
				    .e_phentsize = sizeof(code),
				    .e_phnum = 1 };
	uint64_t seed = 4;

	for (size_t i = 0; i < 4 * MIB; i += 61)
		image[i] = (uint8_t)test_random(&seed);
	memcpy(image, &header, sizeof(header));
	memcpy(image + sizeof(header), &code, sizeof(code));
	return memory_file(image, 4 * MIB);
}

static void test_a_hash_begun_early_is_the_same_or_fails_or_is_abandoned(void **state)
{
	CLEANUP(closep) int fd = large_program();
	CLEANUP(elf_file_freep) struct elf_file *plain = NULL, *early = NULL, *shrunk = NULL;
	CLEANUP(freep) char *expected = NULL, *hash = NULL, *none = NULL;
	struct elf_file *abandoned;

	assert_int_equal(elf_file_open(dup(fd), &plain, NULL), 0);
	assert_int_equal(elf_file_open(dup(fd), &early, NULL), 0);
	assert_int_equal(elf_file_open(dup(fd), &shrunk, NULL), 0);
	assert_int_equal(elf_file_open(dup(fd), &abandoned, NULL), 0);
	elf_file_start_code_hash(early);
	elf_file_start_code_hash(abandoned);
	elf_file_free(abandoned);
	assert_int_equal(elf_file_code_hash(plain, &expected, NULL), 0);
	assert_int_equal(elf_file_code_hash(early, &hash, NULL), 0);
	assert_string_equal(hash, expected);

	assert_int_equal(ftruncate(fd, MIB), 0);
	elf_file_start_code_hash(shrunk);
	assert_int_equal(elf_file_code_hash(shrunk, &none, NULL), -ENODATA);
}

static void test_other_files_are_not_elf(void **state)
{
	struct elf_file *file;

	assert_int_equal(elf_file_open(memory_file("", 0), &file, NULL), -ENOEXEC);
	assert_int_equal(elf_file_open(memory_file("#!/bin/sh\n", 10), &file, NULL), -ENOEXEC);
	assert_int_equal(elf_file_open(memory_file(ELFMAG, SELFMAG), &file, NULL), -EBADMSG);
}

static void test_truncation_while_open_is_an_error(void **state)
{
	CLEANUP(bytes_clear) struct bytes program = read_program();

	for (size_t size = 0; size < program.count; size += program.count / 16) {
		CLEANUP(elf_file_freep) struct elf_file *file = NULL;
		int fd = memory_file(program.items, program.count);
		struct layout *layout;
		enum name_source names;
		struct error err;
		char *hash;

		assert_int_equal(elf_file_open(fd, &file, NULL), 0);
		assert_int_equal(ftruncate(fd, (off_t)size), 0);
		assert_int_equal(elf_file_read_layout(file, &layout, &names, &err), -ENODATA);
		assert_contains(err.message, "cut short");
		if (!size)
			assert_int_equal(elf_file_code_hash(file, &hash, NULL), -ENODATA);
	}
}

/* The decoder checks every invariant of a layout, so it judges what a damaged file gives. */
static void test_damaged_files_give_an_error_or_a_sound_layout(void **state)
{
	CLEANUP(bytes_clear) struct bytes program = read_program();
	uint64_t seed = 3;
	int opened = 0;

	for (int round = 0; round < 1000; round++) {
		CLEANUP(elf_file_freep) struct elf_file *file = NULL;
		CLEANUP(layout_freep) struct layout *layout = NULL;
		CLEANUP(layout_freep) struct layout *copy = NULL;
		CLEANUP(bytes_clear) struct bytes stored = { 0 };
		CLEANUP(freep) char *hash = NULL;
		int fd = memory_file(program.items, program.count);
		enum name_source names;

		for (int i = 0; i < 60; i++) {
			uint64_t at = test_random(&seed) % (i % 3 ? program.count : 2048);
			uint64_t value = i % 4 ? test_random(&seed) : UINT64_MAX;

			/* A third of the damage goes to the headers at either end. */
			at = i % 2 ? at : program.count - 1 - at;
			assert_true(pwrite(fd, &value, i % 4 ? 1 : 8, (off_t)at) > 0);
		}
		if (elf_file_open(fd, &file, NULL) < 0)
			continue;
		opened++;
		assert_int_equal(elf_file_code_hash(file, &hash, NULL), 0);
		assert_int_equal(elf_file_read_layout(file, &layout, &names, NULL), 0);
		layout_encode(layout, &stored);
		assert_int_equal(layout_decode(stored.items, stored.count, &copy, NULL), 0);
	}
	assert_in_range(opened, 500, 999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_vdso_is_read_without_moving_the_file_position),
		cmocka_unit_test(test_a_hash_begun_early_is_the_same_or_fails_or_is_abandoned),
		cmocka_unit_test(test_other_files_are_not_elf),
		cmocka_unit_test(test_truncation_while_open_is_an_error),
		cmocka_unit_test(test_damaged_files_give_an_error_or_a_sound_layout),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
