/* A short correct program, like one test of a library's suite: it sets OpenCL up, and tries one kernel on arrays of
 * many sizes. While each download is pending, the host computes what it expects. */
#include "scene.h"

enum { LARGEST = 1 << 16, REPEATS = 20 };

int main(void) {
    Scene s = scene_open(LARGEST, 0);
    int wrong = 0;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        for (s.count = 1; s.count <= LARGEST; s.count *= 4) {
            s.bytes = s.count * sizeof(int);
            int *input = new_ints(s.count, repeat), *output = new_ints(s.count, 0), first = 0;
            upload(&s, CL_FALSE, input, NULL);
            launch(&s, s.queue, NULL, NULL);
            download(&s, CL_FALSE, output, NULL);
            OK(clEnqueueReadBuffer(s.queue, s.buffer, CL_FALSE, 0, sizeof first, &first, 0, NULL, NULL));
            int *expected = new_ints(s.count, repeat + 1);
            OK(clFinish(s.queue));
            wrong |= first != expected[0] || memcmp(output, expected, s.bytes);
            free(input);
            free(output);
            free(expected);
        }
    }
    scene_close(&s);
    return wrong ? WRONG : 0;
}
