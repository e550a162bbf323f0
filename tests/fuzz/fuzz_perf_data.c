/* The perf.data reader and all behind it. What follows the text "data.0" in the input is that file of a directory. */
#include "collector/import/formats.h"
#include "tests/fuzz/fuzz.h"

#define SEPARATOR "data.0"

struct input {
	const uint8_t *part;
	size_t part_size;
	uint64_t samples;
};

static int open_part(void *context, unsigned number)
{
	const struct input *input = context;

	return number ? -ENOENT : fuzz_file(input->part, input->part_size);
}

static int take_window(void *context, struct window *window, struct error *err)
{
	struct input *input = context;

	vec_each(series, &window->series) {
		REQUIRE((*series)->event < window->events.count);
		input->samples += (*series)->totals[COUNT_IP];
	}
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *separator = memmem(data, size, SEPARATOR, strlen(SEPARATOR));
	CLEANUP(closep) int fd = fuzz_file(data, separator ? (size_t)(separator - data) : size);
	CLEANUP(recording_clear) struct recording recording;
	struct input input = { 0 };
	struct error err = { 0 };

	if (separator) {
		input.part = separator + strlen(SEPARATOR);
		input.part_size = size - (size_t)(input.part - data);
	}
	recording_init(&recording, &(struct recording_source){ fd, NULL, separator ? open_part : NULL, take_window,
							       .context = &input });
	if (perf_data_read(&recording, &err) < 0)
		REQUIRE(err.code < 0 && *err.message);
	else
		REQUIRE(recording_flush(&recording, &err) == 0 && input.samples == recording.machine.samples);
	return 0;
}
