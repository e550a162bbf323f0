/* The small text parsers. The first byte, a letter, chooses one. */
#include "analysis/binary/demangle.h"
#include "analysis/binary/elf/kallsyms.h"
#include "collector/live/pmu/cpu_list.h"
#include "collector/live/task_scan.h"
#include "common/base/text/quantity.h"
#include "common/base/text/short_name.h"
#include "common/base/text/text.h"
#include "common/base/text/typed_list.h"
#include "common/base/wire/wire.h"
#include "daemon/config.h"
#include "tests/fuzz/fuzz.h"

static void read_config(const uint8_t *data, size_t size)
{
	CLEANUP(closep) int fd = fuzz_file(data, size);
	CLEANUP(freep) char *path = xasprintf("/proc/self/fd/%d", fd);
	struct config config;
	struct error err;

	config_load(&config, path, &(struct options){ 0 }, &err);
	config_clear(&config);
}

static void read_kallsyms(const uint8_t *data, size_t size)
{
	CLEANUP(closep) int fd = fuzz_file(data, size);
	CLEANUP(layout_freep) struct layout *layout = NULL;
	struct error err;

	REQUIRE(kallsyms_read_layout(fd, 2 * MIB, &layout, &err) == 0);
	vec_each(function, &layout->functions)
		REQUIRE(extent_is_valid(function->vaddr, function->size));
}

static void read_wire(const uint8_t *data, size_t size)
{
	CLEANUP(wire_clear) struct wire wire = { .fd = -1, .ended = true };
	struct error err;

	bytes_append(&wire.buffer, data, size);
	for (;;) {
		json_auto_t *message = NULL, *result = NULL;

		if (wire_next(&wire, KIB, &message, &err) <= 0)
			return;
		wire_unwrap(message, &result, &err);
	}
}

static void read_cpu_list(const char *text)
{
	CLEANUP(cpu_list_clear) struct cpu_list list = { 0 };
	CLEANUP(cpu_list_clear) struct cpu_list again = { 0 };

	if (cpu_list_parse(text, &list) < 0)
		return;

	CLEANUP(freep) char *formatted = cpu_list_format(&list);
	REQUIRE(cpu_list_parse(formatted, &again) == 0 && again.count == list.count);
}

static void read_units(const char *text)
{
	struct error err;
	uint64_t number;
	int64_t ns;

	parse_number(text, 0, UINT64_MAX, &number, &err);
	parse_address(text, &number, &err);
	parse_percent(text, &number, &err);
	if (parse_count(text, 1, COUNT_MAX, &number, &err) == 0) {
		uint64_t again;

		REQUIRE(parse_count(format_count(number).text, 1, COUNT_MAX, &again, &err) == 0 && again == number);
	}
	if (parse_size(text, &number, &err) == 0)
		format_size(number);
	if (parse_duration(text, &ns, &err) == 0)
		format_duration(ns);
	if (parse_time(text, 20000 * NS_PER_DAY, &ns, &err) == 0)
		format_time(ns);
}

static void read_list(const char *text)
{
	CLEANUP(strings_clear) struct strings items = { 0 };
	CLEANUP(strings_clear) struct strings again = { 0 };
	struct error err;

	if (typed_list_split(text, &items, &err) < 0)
		return;

	CLEANUP(freep) char *joined = typed_list_join(&items);
	REQUIRE(typed_list_split(joined, &again, &err) == 0 && again.count == items.count);
	for (size_t i = 0; i < items.count; i++)
		REQUIRE(*items.items[i] && streq(items.items[i], again.items[i]));
}

static void read_name(const char *text)
{
	CLEANUP(freep) char *inert = text_inert(text);
	CLEANUP(freep) char *twice = text_inert(inert);
	CLEANUP(freep) char *plain = demangle(text);
	CLEANUP(strings_clear) struct strings forms = name_forms(plain);

	REQUIRE(streq(inert, twice));
	vec_each(form, &forms)
		REQUIRE(strlen(*form) <= strlen(plain));
	free(text_unescape(text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size--)
		return 0;

	uint8_t choice = *data++;
	CLEANUP(freep) char *text = xstrndup((const char *)data, size);

	if (choice == 'c')
		read_config(data, size);
	else if (choice == 'k')
		read_kallsyms(data, size);
	else if (choice == 'l')
		read_cpu_list(text);
	else if (choice == 'm')
		task_scan_parse_line(text, &(struct maps_line){ 0 });
	else if (choice == 'n')
		read_name(text);
	else if (choice == 't')
		read_list(text);
	else if (choice == 'u')
		read_units(text);
	else if (choice == 'w')
		read_wire(data, size);
	return 0;
}
