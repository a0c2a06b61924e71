/* Does what its arguments say, in order. Built with -DOPENED, it has no OpenCL symbols and opens $LOADER instead. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static long calls;

/* Every call is counted, to be compared with the number that clinch saw. */
#ifdef OPENED
#define CL(name) (calls++, (__typeof__(&name))dlsym(dlopen(getenv("LOADER"), RTLD_NOW), #name))
#else
#define CL(name) (calls++, name)
#endif
#define clBuildProgram CL(clBuildProgram)
#define clCreateBuffer CL(clCreateBuffer)
#define clCreateCommandQueue CL(clCreateCommandQueue)
#define clCreateContext CL(clCreateContext)
#define clCreateKernel CL(clCreateKernel)
#define clCreateProgramWithSource CL(clCreateProgramWithSource)
#define clCreateUserEvent CL(clCreateUserEvent)
#define clEnqueueMarkerWithWaitList CL(clEnqueueMarkerWithWaitList)
#define clEnqueueReadBuffer CL(clEnqueueReadBuffer)
#define clEnqueueWriteBuffer CL(clEnqueueWriteBuffer)
#define clFinish CL(clFinish)
#define clGetDeviceIDs CL(clGetDeviceIDs)
#define clGetPlatformIDs CL(clGetPlatformIDs)
#define clGetPlatformInfo CL(clGetPlatformInfo)
#define clReleaseCommandQueue CL(clReleaseCommandQueue)
#define clReleaseContext CL(clReleaseContext)
#define clReleaseEvent CL(clReleaseEvent)
#define clReleaseMemObject CL(clReleaseMemObject)
#define clReleaseProgram CL(clReleaseProgram)
#define clSetEventCallback CL(clSetEventCallback)
#define clSetUserEventStatus CL(clSetUserEventStatus)
#include "case.h"

enum { SIZE = 64 };
static Rig rig;
static cl_command_queue queue;
static cl_mem buffer;

static void set_up(void) {
    if (queue) return;
    rig = rig_open();
    queue = new_queue(&rig, 0);
    buffer = new_buffer(&rig, CL_MEM_READ_WRITE, SIZE, NULL);
}

static inline __attribute__((always_inline)) void upload(const void *bytes) {
    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, SIZE, bytes, 0, NULL, NULL)); // lent
}

static __attribute__((noinline)) void free_too_early(void) {
    set_up();
    void *bytes = calloc(1, SIZE);
    upload(bytes); // inlined
    free(bytes); // freed
    OK(clFinish(queue));
}

static void *on_thread(void *unused) {
    free_too_early();
    return unused;
}

/* Its frame can be unwound only by a DWARF expression. */
static __attribute__((noinline)) void realigned(int length) {
    _Alignas(128) volatile char aligned[128] = {0};
    volatile char variable[length];
    variable[0] = aligned[0];
    free_too_early();
    aligned[1] = variable[0];
}

static void CL_CALLBACK release(cl_event event, cl_int status, void *done) {
    clReleaseEvent(event);
    __atomic_store_n((int *)done, 1, __ATOMIC_RELEASE);
}

/* The event is complete, so most drivers run the callback inside the call that sets it. */
static void call_back(void) {
    set_up();
    int done = 0;
    cl_event event = clCreateUserEvent(rig.context, NULL);
    OK(clSetUserEventStatus(event, CL_COMPLETE));
    OK(clSetEventCallback(event, CL_COMPLETE, release, &done));
    while (!__atomic_load_n(&done, __ATOMIC_ACQUIRE)) usleep(100);
}

static void wait_for_ever(void) {
    set_up();
    cl_event gate = clCreateUserEvent(rig.context, NULL);
    OK(clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL));
    OK(clFinish(queue));
}

static void use_up_descriptors(void) {
    set_up();
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
    while (open("/dev/null", O_RDONLY) >= 0) {}
}

static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, signal); }

/* The call comes while the checker steps through the code after a read. */
static void call_null(void) {
    static char result[64];
    void (*volatile missing)(void) = NULL;
    set_up();
    clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof result, result, 0, NULL, NULL);
    missing();
}

static void crash_and_recover(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = recover, .sa_flags = SA_RESETHAND}, NULL);
    if (!sigsetjmp(recovery, 1)) *(volatile int *)NULL = 0;
}

static __attribute__((noinline)) int overflow(int depth) {
    volatile char frame[256] = {depth};
    return overflow(depth + 1) + frame[0];
}

/* Only root can do this. For any other user the test shows less, but holds all the same. */
static void change_user(void) {
    enum { NOBODY = 65534 };
    set_up();
    if (geteuid() == 0 && (setgid(NOBODY) || setuid(NOBODY))) exit(BROKEN);
}

cl_event kept_events[12];
cl_mem kept_buffer;

static void keep_objects(void) {
    set_up();
    for (int n = 0; n < 12; n++) kept_events[n] = clCreateUserEvent(rig.context, NULL); // kept
    kept_buffer = new_buffer(&rig, CL_MEM_READ_WRITE, SIZE, NULL);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
#define ON(word) if (!strcmp(argv[i], word))
        pthread_t thread;
        ON("fine") set_up();
        ON("bug") free_too_early(); // called
        ON("bugs") for (int n = 0; n < 1000; n++) free_too_early();
        ON("thread") pthread_create(&thread, NULL, on_thread, NULL), pthread_join(thread, NULL);
        ON("realigned") realigned(argc);
        ON("callback") call_back();
        ON("deadlock") wait_for_ever();
        ON("use-up-descriptors") use_up_descriptors();
        ON("close-descriptors") for (int fd = 3; fd < 1024; fd++) close(fd);
        ON("clear-environment") for (const char **name = (const char *[]){"CLINCH_CHANNEL", "LD_PRELOAD", "OPENCL_LAYERS", NULL}; *name; name++) unsetenv(*name);
        ON("fork") if (fork()) return wait(NULL) < 0;
        ON("fork-and-exit") if (fork()) wait(NULL); else exit(0);
        ON("exec") execv(argv[0], argv + i);
        ON("probe") printf("%s\n", dlsym(RTLD_DEFAULT, "clGetPlatformIDs") ? "found" : "absent");
        ON("crash") *(volatile int *)NULL = 0; // crashed
        ON("call-null") call_null();
        ON("abort") abort();
        ON("crash-in-call") set_up(), clCreateProgramWithSource(rig.context, 1, (const char **)8, NULL, NULL);
        ON("crash-and-recover") crash_and_recover();
        ON("overflow") overflow(argc);
        ON("change-user") change_user();
        ON("keep") keep_objects();
        ON("lose") for (int n = 0; n < 9; n++) set_up(), clEnqueueMarkerWithWaitList(queue, 0, NULL, &(cl_event){0});
        ON("ignore-term") signal(SIGTERM, SIG_IGN);
        ON("linger") puts("lingering"), fflush(stdout), sleep(3);
        ON("hang") for (puts("hanging"), fflush(stdout);;) pause();
    }
    if (queue) {
        OK(clReleaseMemObject(buffer));
        OK(clReleaseCommandQueue(queue));
        rig_close(&rig);
        printf("%ld calls\n", calls);
    }
    return 0;
}
