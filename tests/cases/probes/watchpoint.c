/* Exits with 0 if this system lets a process have a hardware watchpoint that raises a signal. */
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static void hit(int signal) { _exit(0); }

int main(void) {
#ifdef __x86_64__
    static volatile long word;
    struct perf_event_attr watch = {
        .type = PERF_TYPE_BREAKPOINT, .size = sizeof watch, .bp_type = HW_BREAKPOINT_RW, .bp_addr = (long)&word,
        .bp_len = sizeof word, .sample_period = 1, .exclude_kernel = 1, .exclude_hv = 1, .sigtrap = 1, .remove_on_exec = 1,
    };
    signal(SIGTRAP, hit);
    syscall(SYS_perf_event_open, &watch, 0, -1, -1, 0);
    word = 1;
#endif
    return 1;
}
