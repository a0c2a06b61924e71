// expect: deadlock
// The only thread sleeps until a callback runs, and the callback's command waits for a user event.
#include "scene.h"
#include <semaphore.h>

static void CL_CALLBACK wake(cl_event event, cl_int state, void *done) { sem_post(done); }

int main(void) {
    Scene s = scene_open(8, 0);
    cl_event gate = new_gate(&s.rig), launched; // <- here
    sem_t done;
    sem_init(&done, 0, 0);
    launch(&s, s.queue, &gate, &launched);
    OK(clSetEventCallback(launched, CL_COMPLETE, wake, &done));
    OK(clFlush(s.queue));
    WHEN_FIXED(OK(clSetUserEventStatus(gate, CL_COMPLETE)));
    sem_wait(&done);
    OK(clReleaseEvent(gate));
    OK(clReleaseEvent(launched));
    scene_close(&s);
}
