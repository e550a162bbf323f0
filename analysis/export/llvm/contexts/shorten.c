#include "analysis/export/llvm/contexts/shorten.h"

static size_t drop_repeats(uint8_t *calls, size_t count, size_t size, size_t length)
{
	size_t kept = length, alike = 0;

	for (size_t i = length; i < count; i++) {
		alike = memcmp(calls + i * size, calls + (kept - length) * size, size) == 0 ? alike + 1 : 0;
		if (kept != i)
			memcpy(calls + kept * size, calls + i * size, size);
		kept++;
		if (alike == length) {
			kept -= length;
			alike = 0;
		}
	}
	return kept;
}

size_t context_shorten(void *calls, size_t count, size_t size)
{
	for (size_t length = 1; 2 * length <= count; length++)
		count = drop_repeats(calls, count, size, length);
	if (count > CONTEXT_CALLS_MAX)
		memmove(calls, (uint8_t *)calls + (count - CONTEXT_CALLS_MAX) * size, CONTEXT_CALLS_MAX * size);
	return MIN(count, CONTEXT_CALLS_MAX);
}
