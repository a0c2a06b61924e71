/* Runs the pipeline from C: `host correct|bug [fibre|masked]`. The bug changes the input while its upload is pending. */
#include "pipeline.h"
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

static Pipeline *pipeline;
static int buggy;

static void work_meanwhile(void) {
    if (buggy) pipeline_input(pipeline)[PIPELINE_COUNT / 2] = -1;
    for (volatile int i = 0; i < 1000; i++) {}
}

static void use_heap(void) {
    for (int size = 1; size < 1 << 20; size *= 4) {
        char *volatile block = calloc(1, size);
        free(realloc(block, 2 * size));
    }
}

static void run_rounds(void (*meanwhile)(void)) {
    for (int round = 0; round < PIPELINE_ROUNDS; round++) {
        pipeline_start(pipeline, round);
        meanwhile();
        use_heap();
        printf("round %d: %ld\n", round, pipeline_finish(pipeline));
    }
}

static ucontext_t scheduler, enqueuer, worker;

/* The stack has an inaccessible page below it, so that to overrun it is a crash. */
static void make_fibre(ucontext_t *fibre, size_t size, void (*run)(void), ucontext_t *next) {
    size_t page = sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory, page, PROT_NONE);
    getcontext(fibre);
    fibre->uc_stack = (stack_t){.ss_sp = memory + page, .ss_size = size};
    fibre->uc_link = next;
    makecontext(fibre, run, 0);
}

/* This stack is too small for a signal's frame. */
static void work_on_small_fibre(void) {
    make_fibre(&worker, 1024, work_meanwhile, &enqueuer);
    swapcontext(&enqueuer, &worker);
}

static void run_rounds_on_fibre(void) { run_rounds(work_on_small_fibre); }

static void *run_rounds_on_thread(void *unused) {
    run_rounds(work_meanwhile);
    return NULL;
}

int main(int argc, char **argv) {
    const char *manner = argc > 2 ? argv[2] : "";
    buggy = !strcmp(argv[1], "bug");
    if (!strcmp(manner, "masked")) {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    }
    pipeline = pipeline_open();
    if (!strcmp(manner, "fibre")) {
        make_fibre(&enqueuer, 128 << 10, run_rounds_on_fibre, &scheduler);
        swapcontext(&scheduler, &enqueuer);
    } else {
        pthread_t thread;
        run_rounds(work_meanwhile);
        pthread_create(&thread, NULL, run_rounds_on_thread, NULL);
        pthread_join(thread, NULL);
    }
    pipeline_close(pipeline);
}
