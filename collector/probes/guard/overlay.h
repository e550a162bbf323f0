/* overlayfs shows one real file in many mounts, and probes go on the real one. */
#pragma once

#include "common/base/base.h"

bool is_on_overlay(int fd);
/* An O_PATH descriptor of the file in its layer, or -ENOENT if the layers are out of our sight. */
int overlay_open_real(int fd);
