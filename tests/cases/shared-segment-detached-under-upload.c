// expect: host-freed-in-flight
// The source of an upload is a System V segment, which is detached before the upload is waited for.
#include "scene.h"
#include <sys/shm.h>

int main(void) {
    Scene s = scene_open(1 << 14, 7);
    int id = shmget(IPC_PRIVATE, s.bytes, 0600);
    void *frame = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL);
    upload(&s, CL_FALSE, frame, NULL);
    WHEN_FIXED(OK(clFinish(s.queue)));
    shmdt(frame); // <- here
    scene_close(&s);
}
