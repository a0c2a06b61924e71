/* Preloaded into Wine, which ends the threads of an exiting process with SIGQUIT.
 *
 * The LLVM in a Linux driver replaces Wine's handler with one that serves only once, so a second thread would get the
 * default action, and kill a program that has succeeded. This keeps Wine's. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>

int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    int (*next)(int, const struct sigaction *, struct sigaction *) = dlsym(RTLD_NEXT, "sigaction");
    if (number == SIGQUIT && action != NULL && (action->sa_flags & SA_RESETHAND)) action = NULL;
    return next(number, action, old);
}
