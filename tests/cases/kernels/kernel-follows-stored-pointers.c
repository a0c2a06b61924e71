// expect: clean
// flags: --kernels
// unchecked: follow pointers
// The kernel follows pointers inside its allocation, which mean nothing on a copy.
#include "trial.h"

int main(void) {
    open_with("typedef struct Node { global struct Node *next; int value; } Node;\n"
              "kernel void k(global Node *node, global int *sum) { for (; node; node = node->next) *sum += node->value; }");
    struct Node { struct Node *next; int value; } *nodes;
    nodes = clSVMAlloc(rig.context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, 2 * sizeof *nodes, 0);
    nodes[0] = (struct Node){&nodes[1], 2};
    nodes[1] = (struct Node){NULL, 3};
    cl_mem sum = ints(0, 1, 0);
    OK(clSetKernelArgSVMPointer(k, 0, nodes));
    ARG(k, 1, sum);
    run(1);
    int status = holds(sum, 1, 5);
    clSVMFree(rig.context, nodes);
    return finish(status);
}
