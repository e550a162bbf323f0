/*
 * Scope cleanup, allocation and saturating counts: what every file uses.
 * Running out of memory ends the process, so bound a size that comes from input before allocating it.
 */
#pragma once

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define CLEANUP(function) __attribute__((cleanup(function)))

/* Defines destroy##p, for CLEANUP on a pointer. */
#define DEFINE_CLEANUP(type, destroy)                                                                                  \
	static inline void destroy##p(type *p) /* NOLINT(bugprone-macro-parentheses) */                                \
	{                                                                                                              \
		if (*p)                                                                                                \
			destroy(*p);                                                                                   \
	}

/* Hands a pointer or a descriptor over, so that its cleanup does nothing. */
#define TAKE(pointer)                                                                                                  \
	({                                                                                                             \
		__typeof__(pointer) taken_ = (pointer);                                                                \
		(pointer) = NULL;                                                                                      \
		taken_;                                                                                                \
	})
#define TAKE_FD(fd)                                                                                                    \
	({                                                                                                             \
		int taken_ = (fd);                                                                                     \
		(fd) = -1;                                                                                             \
		taken_;                                                                                                \
	})

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define NS_PER_DAY (86400 * NS_PER_SECOND)
#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* The largest count: SQLite's and jansson's integers end here. */
#define COUNT_MAX ((uint64_t)INT64_MAX)

/* No real count is larger, by the rule of llvm-profdata. */
#define COUNT_ABSURD (UINT64_C(1) << 56)

/* The exit status of a process that ran out of memory. */
#define EXIT_NO_MEMORY 71

static inline void freep(void *pointer)
{
	free(*(void **)pointer);
}

static inline void closep(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

DEFINE_CLEANUP(FILE *, fclose)

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix)
{
	const size_t length = strlen(text), wanted = strlen(suffix);

	return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

static inline uint64_t count_add(uint64_t a, uint64_t b)
{
	uint64_t sum;

	return __builtin_add_overflow(a, b, &sum) || sum > COUNT_MAX ? COUNT_MAX : sum;
}

static inline uint64_t count_multiply(uint64_t a, uint64_t b)
{
	uint64_t product;

	return __builtin_mul_overflow(a, b, &product) || product > COUNT_MAX ? COUNT_MAX : product;
}

/* -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* libiberty, a static library, defines functions of these names that behave differently. */
#define xcalloc profd_xcalloc
#define xstrdup profd_xstrdup
#define xstrndup profd_xstrndup
#define xasprintf profd_xasprintf
#define xvasprintf profd_xvasprintf

_Noreturn void out_of_memory(void);
/* Zeroed. */
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *old, size_t count, size_t size);
/* Says that this memory is about to be written whole. Its pages then come in one call instead of a fault each. */
void memory_prefault(void *memory, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull)) char *xstrndup(const char *text, size_t length);
__attribute__((returns_nonnull)) PRINTF(1, 2) char *xasprintf(const char *format, ...);
__attribute__((returns_nonnull)) PRINTF(1, 0) char *xvasprintf(const char *format, va_list arguments);

int64_t clock_monotonic_ns(void);
int64_t clock_wall_ns(void);
/* The CPU time of the calling thread. */
int64_t clock_thread_ns(void);
