/*
 * A failure is a negative errno and one sentence that names the thing and the remedy.
 * Libraries fill it in; each program logs it once, at the top.
 */
#pragma once

#include "common/base/base.h"

/* The caller asked for something malformed. profctl exits with 2 for it. */
#define EUSAGE EBADRQC

struct error {
	int code;
	char message[1024];
};

PRINTF(3, 4) void error_format(struct error *err, int code, const char *format, ...);
/* Puts "context: " before the message. Returns the error's code. */
PRINTF(2, 3) int error_prefix(struct error *err, const char *format, ...);

/* Evaluates to `code`, which is negative. %m in the format describes that code. `err` may be NULL. */
#define error_set(err, code, ...)                                                                                      \
	({                                                                                                             \
		int code_ = (code);                                                                                    \
		code_ = code_ < 0 ? code_ : -EIO;                                                                      \
		error_format(err, code_, __VA_ARGS__);                                                                 \
		code_;                                                                                                 \
	})

/* One inert line on stderr, after the program's name. Any thread. */
PRINTF(1, 2) void log_line(const char *format, ...);
