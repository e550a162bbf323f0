/*
 * Decides which items go, so that what remains still builds without a new warning. It starts from all that is wanted,
 * with the helpers that it uses, and takes back whatever the remaining source names until nothing changes.
 */
#pragma once

#include "client/patch/items.h"

DEFINE_VEC(mentions, struct mention)

/* Sets `goes` or `reason` of each wanted item, marks the removed lines, and gives the mentions left at the sites. */
void plan_removal(const struct tree *tree, const struct items *items, struct mentions *sites);
