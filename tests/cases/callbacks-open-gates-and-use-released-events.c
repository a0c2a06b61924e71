// expect: clean
// The only thread waits behind a user event that a callback sets, slowly. The callback queries its released event.
// Everything is released by an exit handler.
#include "scene.h"
#include <pthread.h>
#include <unistd.h>

static Scene s;

static void CL_CALLBACK open_gate(cl_event event, cl_int state, void *gate) {
    usleep(900 * 1000);
    OK(clSetUserEventStatus(gate, status_of(event)));
}

static void close_scene(void) { scene_close(&s); }

static void *register_late(void *gate) {
    cl_command_queue other = new_queue(&s.rig, 0);
    cl_event marked;
    OK(clEnqueueMarkerWithWaitList(other, 0, NULL, &marked));
    OK(clSetEventCallback(marked, CL_COMPLETE, open_gate, gate));
    OK(clReleaseEvent(marked));
    OK(clReleaseCommandQueue(other));
    return NULL;
}

int main(void) {
    s = scene_open(8, 0);
    atexit(close_scene);
    cl_event gate = new_gate(&s.rig);
    pthread_t thread;
    launch(&s, s.queue, &gate, NULL);
    pthread_create(&thread, NULL, register_late, gate);
    int status = buffer_holds(&s, 1);
    pthread_join(thread, NULL);
    OK(clReleaseEvent(gate));
    return status;
}
