// expect: clean
// flags: --kernels
// The header that gave the count is rewritten before the launch, as a tuner does for its next variant.
#include "trial.h"

int main(void) {
    char path[] = "/tmp/count-XXXXXX", source[200];
    FILE *header = fdopen(mkstemp(path), "w");
    fputs("#define COUNT 16\n", header);
    fflush(header);
    sprintf(source, "#include \"%s\"\nkernel void k(global int *out) { for (int i = 0; i < COUNT; i++) out[i] = 1; }", path);
    open_with(source);
    fputs("#undef COUNT\n#define COUNT 1024\n", header);
    fclose(header);
    cl_mem out = ints(0, 16, 0);
    ARG(k, 0, out);
    run(1);
    remove(path);
    return finish(holds(out, 16, 1));
}
