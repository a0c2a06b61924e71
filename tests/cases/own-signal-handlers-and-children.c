// expect: clean
// With a read pending, the program faults and traps on purpose, takes a timer's signals, forks and runs a shell.
// The child uses its copy of the destination, and exits normally.
#include "scene.h"
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static sigjmp_buf back;
static volatile sig_atomic_t traps, ticks;

static void on_fault(int signal) { siglongjmp(back, 1); }
static void on_trap(int signal) { traps++; }
static void on_tick(int signal) { ticks++; }

int main(void) {
    Scene s = scene_open(1 << 16, 7);
    signal(SIGTRAP, on_trap);
    signal(SIGALRM, on_tick);
    int *result = new_ints(s.count, 0), good = 1, status;
    volatile char *forbidden = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    download(&s, CL_FALSE, result, NULL);

    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (ticks < 5) {}
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    signal(SIGSEGV, on_fault);
    if (!sigsetjmp(back, 1)) good = *forbidden;
    good &= signal(SIGSEGV, SIG_DFL) == on_fault;
    OK(clFlush(s.queue));
    raise(SIGTRAP);

    OK(clFlush(s.queue));
    if (fork() == 0) {
        memset(result, 1, s.bytes);
        _exit(write(fileno(tmpfile()), result, s.bytes) != (ssize_t)s.bytes);
    }
    good &= wait(&status) > 0 && status == 0;
    OK(clFlush(s.queue));
    good &= system("exit 0") == 0 && traps == 1;
    scene_close(&s);
    good &= all_equal(result, s.count, 7) == 0;
    free(result);
    return good ? 0 : WRONG;
}
