// expect: poll-as-sync, a warning will do
// An event loop polls a download to its end and hands it to sendmsg, which must not fail because clinch watches it.
// buggy status: 0
#include "scene.h"
#include <sys/socket.h>

int main(void) {
    Scene s = scene_open(1 << 13, 7);
    int *frame = aligned_alloc(4096, s.bytes), sockets[2];
    cl_event done;
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    download(&s, CL_FALSE, frame, &done); // <- here
    OK(clFlush(s.queue));
    while (status_of(done) > CL_COMPLETE) {}
    WHEN_FIXED(OK(clWaitForEvents(1, &done)));
    struct iovec part = {frame, s.bytes};
    ssize_t sent = sendmsg(sockets[0], &(struct msghdr){.msg_iov = &part, .msg_iovlen = 1}, 0);
    OK(clReleaseEvent(done));
    scene_close(&s);
    free(frame);
    return sent == s.bytes ? 0 : WRONG;
}
