#pragma once

#include "client.h"

// Prints on stderr what the daemon has to tell the job, if anything. Without the daemon it is
// silent.
void task_epilog(const struct daemon *daemon);

// Adds the member "env", with the variables that name a job and its owner.
void add_job_variables(struct text *json);
