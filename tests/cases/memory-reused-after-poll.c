// expect: clean
// A poll ends the loan of a pointer: the source is changed, and the destination overwritten and then read.
// One glance at an unflushed event is no poll loop, and a constant can be a source.
#include "scene.h"

static const int CONSTANT[4096] = {1};

int main(void) {
    Scene s = scene_open(4096, 7);
    int *data = new_ints(s.count, 1);
    cl_event sent, received;
    upload(&s, CL_FALSE, CONSTANT, NULL);
    upload(&s, CL_FALSE, data, &sent);
    status_of(sent);
    OK(clFlush(s.queue));
    while (status_of(sent) != CL_COMPLETE) {}
    memset(data, 0, s.bytes);
    download(&s, CL_FALSE, data, &received);
    OK(clFlush(s.queue));
    while (status_of(received) != CL_COMPLETE) {}
    long_host_work();
    for (size_t i = 0; i < s.count; i++) data[i] = 1;
    int status = all_equal(data, s.count, 1);
    free(data);
    OK(clReleaseEvent(sent));
    OK(clReleaseEvent(received));
    scene_close(&s);
    return status;
}
