/* Makes the source of a finished upload unreadable by a direct system call, which the checker cannot see. */
#define _GNU_SOURCE
#include "case.h"
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
    Rig rig = rig_open();
    cl_command_queue queue = new_queue(&rig, 0);
    cl_mem buffer = new_buffer(&rig, CL_MEM_READ_WRITE, 64, NULL);
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* The checker lets the first uploads of a call site finish inside the enqueue. */
    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 64, page, 0, NULL, NULL));
    syscall(SYS_mprotect, page, 4096L, (long)PROT_NONE);
    OK(clFinish(queue));
    OK(clReleaseMemObject(buffer));
    OK(clReleaseCommandQueue(queue));
    rig_close(&rig);
}
