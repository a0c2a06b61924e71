// expect: no error
// A call fails in code that was generated at run time, as in .NET or LuaJIT, so its stack has no file.
#include "case.h"
#include <sys/mman.h>

/* Calls its second argument with its first. */
#if defined(__x86_64__)
static const unsigned char CODE[] = {
    0x48, 0x83, 0xec, 0x08, /* sub $8, %rsp */
    0xff, 0xd6,             /* call *%rsi */
    0x48, 0x83, 0xc4, 0x08, /* add $8, %rsp */
    0xc3,                   /* ret */
};
#else
static const unsigned CODE[] = {
    0xa9bf7bfd, /* stp x29, x30, [sp, #-16]! */
    0xd63f0020, /* blr x1 */
    0xa8c17bfd, /* ldp x29, x30, [sp], #16 */
    0xd65f03c0, /* ret */
};
#endif

int main(void) {
    Rig rig = rig_open();
    char *code = mmap(NULL, sizeof CODE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, CODE, sizeof CODE);
    __builtin___clear_cache(code, code + sizeof CODE);
    cl_int status = ((cl_int(*)(void *, void *))code)(NULL, clFinish);
    rig_close(&rig);
    return status == CL_INVALID_COMMAND_QUEUE ? 0 : WRONG;
}
