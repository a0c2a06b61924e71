/* What the examples in docs/rules.md take for granted. They are included as FUNCTIONS and STATEMENTS. */
#include "case.h"
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

static const size_t items = 4096, size = 4096 * sizeof(int);
static cl_context context;
static cl_program program;
static cl_command_queue queue, other;
static cl_mem buffer;
static cl_kernel kernel;
static int *host;
static sem_t ready;
static pthread_barrier_t both;

/* Lets the other thread get as far. */
static void do_other_work(void) { pthread_barrier_wait(&both); }

static void *(*thread_work)(void *);

/* Both threads exist before either begins, since starting a thread orders it after what came before. */
static void *start_together(void *argument) {
    do_other_work();
    return thread_work(argument);
}

static void run_on_two_threads(void *(*work)(void *), void *first, void *second) {
    pthread_t threads[2];
    thread_work = work;
    pthread_barrier_init(&both, NULL, 2);
    pthread_create(&threads[0], NULL, start_together, first);
    pthread_create(&threads[1], NULL, start_together, second);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

#include FUNCTIONS

static int example(void) {
#include STATEMENTS
    return 0;
}

int main(void) {
    Rig rig = rig_open_with("kernel void step_once(global int *data) { data[get_global_id(0)] += 1; }");
    context = rig.context;
    program = rig.program;
    queue = new_queue(&rig, 0);
    other = new_queue(&rig, 0);
    host = new_ints(items, 0);
    buffer = new_buffer(&rig, CL_MEM_COPY_HOST_PTR, size, host);
    host[0] = 1;
    kernel = new_kernel(&rig, "step_once");
    ARG(kernel, 0, buffer);
    sem_init(&ready, 0, 0);
    int status = example();
    OK(clReleaseKernel(kernel));
    OK(clReleaseMemObject(buffer));
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseCommandQueue(other));
    rig_close(&rig);
    return status;
}
