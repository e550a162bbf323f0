/* Makes a function's flow graph, from the compiler's map or else by disassembly. */
#pragma once

#include "analysis/binary/code/flow_graph.h"

/* With all counts 0. Fails only if the code cannot be read. Linear in the function's size. */
int flow_graph_build(struct program *program, const struct function *function, struct flow_graph *ret,
		     struct error *err);
