// expect: clean
// A fibre's stack is a local array of main. The fibre downloads into a local, yields, and is resumed after the wait.
#include "scene.h"
#include <ucontext.h>

static Scene s;
static ucontext_t scheduler, fibre;
static int status = WRONG;

static void task(void) {
    int result[4];
    download(&s, CL_FALSE, result, NULL);
    swapcontext(&fibre, &scheduler);
    status = all_equal(result, 4, 7);
}

int main(void) {
    char stack[1 << 19];
    s = scene_open(4, 7);
    getcontext(&fibre);
    fibre.uc_stack.ss_sp = stack;
    fibre.uc_stack.ss_size = sizeof stack;
    fibre.uc_link = &scheduler;
    makecontext(&fibre, task, 0);
    swapcontext(&scheduler, &fibre);
    OK(clFinish(s.queue));
    swapcontext(&scheduler, &fibre);
    scene_close(&s);
    return status;
}
