// For a client that is itself the task, and then becomes its program.
#pragma once

#include "reply.h"

extern const struct actions SELF_ACTIONS;

// Returns only on failure, with the exit status that a shell would give.
int self_exec(const char *caller, char **command);
