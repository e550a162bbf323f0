/* Runs a text importer as if with --binary, and throws its counts away. */
#pragma once

#include "collector/import/recording.h"
#include "tests/fuzz/fuzz.h"

static inline int discard_window(void *context, struct window *window, struct error *err)
{
	return 0;
}

static inline void fuzz_text_import(int (*read)(struct recording *, struct error *), const uint8_t *data, size_t size)
{
	static const struct code_segment code = { 0x1000, 0x401000, 0x2000 };
	static const struct named_binary binary = { "/bin/app", "abcd", &code, 1 };
	CLEANUP(closep) int fd = fuzz_file(data, size);
	CLEANUP(recording_clear) struct recording recording;
	struct error err = { 0 };

	recording_init(&recording, &(struct recording_source){ fd, &binary, .take_window = discard_window });
	if (read(&recording, &err) < 0)
		REQUIRE(err.code < 0 && *err.message);
	else
		REQUIRE(recording_flush(&recording, &err) == 0);
}
