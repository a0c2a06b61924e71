/* An OpenCL loader that knows nothing of layers, as NVIDIA's does not. It serves the one driver named by DRIVER.
 * FUNCTIONS lists the functions that dispatch on their first argument. */
#include <dlfcn.h>
#include <stddef.h>

/* No OpenCL function has more arguments, and each is an integer or a pointer. */
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l, long m, long n
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n
typedef long (*Function)(PARAMETERS);

#define DISPATCH(slot, name, handle) long name(PARAMETERS) { return (*(Function **)(handle))[slot](ARGUMENTS); }
#define FUNCTION(slot, name) DISPATCH(slot, name, a)
FUNCTIONS
DISPATCH(41, clWaitForEvents, *(long *)b)

int clGetPlatformIDs(unsigned room, void *platforms, unsigned *count) {
    void *(*find)(const char *) = dlsym(dlopen(DRIVER, RTLD_NOW), "clGetExtensionFunctionAddress");
    int (*list)(unsigned, void *, unsigned *) = find("clIcdGetPlatformIDsKHR");
    return list(room, platforms, count);
}

long clCreateContext(PARAMETERS) {
    unsigned count;
    /* A call of the loader's own, which reaches whatever library comes first with that name. */
    clGetPlatformIDs(0, NULL, &count);
    return (**(Function ***)c)[4](ARGUMENTS);
}
