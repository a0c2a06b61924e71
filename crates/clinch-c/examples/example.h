/* What the examples in C share: stopping at the first error or wrong answer. */

#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <clinch.h>
#include <stdio.h>
#include <stdlib.h>

#define TRY(call) stop_unless((call) == CLINCH_OK, __LINE__, NULL)
#define EXPECT(condition) stop_unless(condition, __LINE__, "it is not true that " #condition)

static inline void stop_unless(bool holds, int line, const char *problem) {
    if (holds) return;
    fprintf(stderr, "line %d: %s\n", line, problem ? problem : clinch_error_message());
    exit(EXIT_FAILURE);
}

#endif
