/* The OpenCL half of the programs here. Each round uploads an array, adds one to it, and downloads the result.
 * The host's own language does the work between `pipeline_start` and `pipeline_finish`. */
#pragma once

enum { PIPELINE_COUNT = 1 << 14, PIPELINE_ROUNDS = 4 };

typedef struct Pipeline Pipeline;

Pipeline *pipeline_open(void);

/* The array that each round uploads. */
int *pipeline_input(Pipeline *pipeline);

/* Fills the input with `round`, and enqueues the round's commands without waiting. */
void pipeline_start(Pipeline *pipeline, int round);

/* Waits, and gives the sum of the results. Exits with status 10 if one of them is wrong. */
long pipeline_finish(Pipeline *pipeline);

void pipeline_close(Pipeline *pipeline);
