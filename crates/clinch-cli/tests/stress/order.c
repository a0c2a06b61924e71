/* Prints the order in which unordered commands ran, or a copy of its input. */
#include "scenario.h"

static void print_order(void) {
    enum { QUEUES = 4, EACH = 5 };
    const char *source = "kernel void note(global int *log, int id) { log[1 + atomic_inc(log)] = id; }";
    cl_program program = clCreateProgramWithSource(rig.context, 1, &source, NULL, &err);
    OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel note = clCreateKernel(program, "note", &err);
    cl_command_queue queues[QUEUES];
    cl_mem log = filled(0);
    int order[1 + QUEUES * EACH];
    size_t one = 1;
    ARG(note, 0, log);
    for (int i = 0; i < QUEUES; i++) queues[i] = new_queue(&rig, i == 0 ? OUT_OF_ORDER : 0);
    for (int id = 0; id < QUEUES * EACH; id++) {
        ARG(note, 1, id);
        OK(clEnqueueNDRangeKernel(queues[id % QUEUES], note, 1, NULL, &one, NULL, 0, NULL, NULL));
        if (id % 3 == 0) OK(clFlush(queues[id % QUEUES]));
    }
    for (int i = 0; i < QUEUES; i++) OK(clFinish(queues[i]));
    OK(clEnqueueReadBuffer(queue, log, CL_TRUE, 0, sizeof order, order, 0, NULL, NULL));
    for (int i = 1; i <= order[0]; i++) printf("%d%c", order[i], i == order[0] ? '\n' : ' ');
}

static void copy_input(void) {
    for (int c; (c = getchar()) != EOF;) putchar(c);
}

SCENARIOS(S(print_order), S(copy_input))
