// expect: clean
// Every thread sleeps until a signal handler posts a semaphore. The worker that it wakes then sets the user event.
#include "scene.h"
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

static sem_t tick;

static void on_alarm(int signal) { sem_post(&tick); }

static void *open_after_tick(void *gate) {
    while (sem_wait(&tick)) {}
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    return NULL;
}

int main(void) {
    Scene s = scene_open(16, 7);
    cl_event gate = new_gate(&s.rig);
    pthread_t worker;
    sem_init(&tick, 0, 0);
    signal(SIGALRM, on_alarm);
    launch(&s, s.queue, &gate, NULL);
    pthread_create(&worker, NULL, open_after_tick, gate);
    alarm(2);
    int status = buffer_holds(&s, 8);
    pthread_join(worker, NULL);
    OK(clReleaseEvent(gate));
    scene_close(&s);
    return status;
}
