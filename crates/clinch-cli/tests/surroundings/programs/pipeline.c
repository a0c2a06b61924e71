#include "pipeline.h"
#include "scene.h"
#include <semaphore.h>

struct Pipeline {
    Scene scene;
    int *input, *output;
    /* A small download and a large one are watched by different means. */
    int first;
    int round;
    cl_event done;
    /* A callback checks the output and writes this, which a sanitizer must not take for a race. */
    int wrong;
    sem_t called_back;
};

Pipeline *pipeline_open(void) {
    Pipeline *p = calloc(1, sizeof *p);
    p->scene = scene_open(PIPELINE_COUNT, 0);
    p->input = new_ints(PIPELINE_COUNT, 0);
    sem_init(&p->called_back, 0, 0);
    return p;
}

int *pipeline_input(Pipeline *p) { return p->input; }

static void CL_CALLBACK downloaded(cl_event event, cl_int status, void *pipeline) {
    Pipeline *p = pipeline;
    p->wrong = all_equal(p->output, PIPELINE_COUNT, p->round + 1);
    sem_post(&p->called_back);
}

void pipeline_start(Pipeline *p, int round) {
    Scene *s = &p->scene;
    p->round = round;
    p->output = realloc(malloc(1), s->bytes);
    for (int i = 0; i < PIPELINE_COUNT; i++) p->input[i] = round;
    upload(s, CL_FALSE, p->input, NULL);
    launch(s, s->queue, NULL, NULL);
    OK(clEnqueueReadBuffer(s->queue, s->buffer, CL_FALSE, 0, sizeof p->first, &p->first, 0, NULL, NULL));
    download(s, CL_FALSE, p->output, &p->done);
    OK(clFlush(s->queue));
}

long pipeline_finish(Pipeline *p) {
    Scene *s = &p->scene;
    OK(clSetEventCallback(p->done, CL_COMPLETE, downloaded, p));
    OK(clReleaseEvent(p->done));
    int *mapped = map(s, s->buffer, CL_FALSE, CL_MAP_READ);
    OK(clFlush(s->queue));
    while (sem_wait(&p->called_back)) {}
    OK(clFinish(s->queue));
    long sum = 0;
    for (int i = 0; i < PIPELINE_COUNT; i++) sum += mapped[i];
    unmap(s, s->buffer, mapped);
    OK(clFinish(s->queue));
    if (p->wrong || p->first != p->round + 1) exit(WRONG);
    free(p->output);
    return sum;
}

void pipeline_close(Pipeline *p) {
    scene_close(&p->scene);
    free(p->input);
    free(p);
}
