#pragma once

// The first moments of a task of `affinityctl run`: waits until it has been bound, obeys the
// directives that then arrive on descriptor 3, and becomes `command`. Returns only on failure.
int gate_exec(char **command);
