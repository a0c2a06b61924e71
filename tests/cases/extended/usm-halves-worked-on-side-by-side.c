// expect: clean
// driver: intel, pocl7
// Kernels, copies, a migration and the host each have their own part of one allocation.
#include "extensions.h"

int main(void) {
    Scene s = scene_open(4096, 0);
    cl_command_queue other = new_queue(&s.rig, 0);
    int *pool = SHARED_USM(4 * s.bytes), *ones = new_ints(s.count, 1);
    memset(pool, 0, 4 * s.bytes);
    OK(EXT(clEnqueueMigrateMemINTEL)(other, pool, 2 * s.bytes, CL_MIGRATE_MEM_OBJECT_HOST, 0, NULL, NULL));
    POINT(s.add, 0, pool);
    launch(&s, s.queue, NULL, NULL);
    POINT(s.add, 0, pool + s.count);
    launch(&s, other, NULL, NULL);
    COPY(other, CL_FALSE, pool + 2 * s.count, ones, s.bytes);
    memcpy(pool + 3 * s.count, ones, s.bytes);
    OK(clFinish(s.queue));
    OK(clFinish(other));
    int status = all_equal(pool, 4 * s.count, 1);
    FREE_USM(pool);
    free(ones);
    OK(clReleaseCommandQueue(other));
    scene_close(&s);
    return status;
}
