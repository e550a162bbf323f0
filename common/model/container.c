#include "common/model/container.h"

#include <fnmatch.h>

#include "common/base/text/text.h"

/* The length at which runtimes print an id. */
#define SHORT_ID_LENGTH 12

const char *const container_keys[CONTAINER_LABELS] = { "container", "image", "pod", "namespace" };

void container_offer(char *text, const char *raw)
{
	for (size_t length = raw && !*text ? strnlen(raw, CONTAINER_TEXT_SIZE) : 0; length && !*text; length--) {
		CLEANUP(freep) char *cut = xstrndup(raw, length), *inert = text_inert(cut);

		if (strlen(inert) < CONTAINER_TEXT_SIZE)
			memcpy(text, inert, strlen(inert) + 1);
	}
}

struct container *container_copy(const struct container *container)
{
	return container ? memcpy(xcalloc(1, sizeof(*container)), container, sizeof(*container)) : NULL;
}

bool container_choice_is_made(const struct container_choice *choice)
{
	for (size_t i = 0; i < CONTAINER_LABELS; i++)
		if (choice->labels[i])
			return true;
	return false;
}

static bool matches(const char *glob, const char *text)
{
	return *text && fnmatch(glob, text, FNM_NOESCAPE) == 0;
}

/* An image is [REGISTRY/PATH/]NAME[:TAG][@DIGEST], and the glob may leave out what is in brackets. */
static bool matches_image(const char *glob, const char *image)
{
	CLEANUP(freep) char *text = xstrdup(image);

	for (const char *mark = "@:";; mark++) {
		for (const char *from = text; from; from = strchr(from, '/') ? strchr(from, '/') + 1 : NULL)
			if (matches(glob, from))
				return true;
		if (!*mark)
			return false;
		*strchrnul(text_basename(text), *mark) = '\0';
	}
}

bool container_is_chosen(const struct container *container, const struct container_choice *choice)
{
	for (size_t i = 0; i < CONTAINER_LABELS; i++) {
		const char *glob = choice->labels[i];

		if (!glob || (i == CONTAINER_IMAGE ? matches_image : matches)(glob, container->labels[i]))
			continue;
		if (i != CONTAINER_NAME || strlen(glob) < SHORT_ID_LENGTH || !starts_with(container->id, glob))
			return false;
	}
	return true;
}
