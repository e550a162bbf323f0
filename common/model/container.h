/* What a container is called; docs/reference/containers.md says where the names come from and how they match. */
#pragma once

#include "common/base/base.h"

enum container_label {
	CONTAINER_NAME,
	CONTAINER_IMAGE,
	CONTAINER_POD,
	CONTAINER_NAMESPACE,
	CONTAINER_LABELS,
};

/* Their names as options, parameters and fields. */
extern const char *const container_keys[CONTAINER_LABELS];

#define CONTAINER_TEXT_SIZE 256

/* Inert texts, which are empty if unknown. */
struct container {
	char id[CONTAINER_TEXT_SIZE], labels[CONTAINER_LABELS][CONTAINER_TEXT_SIZE];
};

/* Sets one of those texts, unless it is known already or `raw` is NULL. What does not fit is cut off. */
void container_offer(char *text, const char *raw);
/* A copy, or NULL for NULL. The caller frees it. */
struct container *container_copy(const struct container *container);

/* Borrowed globs. NULL leaves a label open. */
struct container_choice {
	const char *labels[CONTAINER_LABELS];
};

bool container_choice_is_made(const struct container_choice *choice);
bool container_is_chosen(const struct container *container, const struct container_choice *choice);
