/* A shared library for the workload's `dlopen`. */
#include "spin.h"

void (*const functions[2])(unsigned long) = { heavy, light };
