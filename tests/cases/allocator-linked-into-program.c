// expect: clean
// The executable has its own malloc, as with a static jemalloc. Its blocks mean nothing to the C library's free.
#include "scene.h"

void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

/* Lies just before each block. The C library takes the zero for the size of a corrupt block. */
typedef struct {
    size_t offset, size, zero;
} Header;

static Header *header_of(void *block) { return (Header *)block - 1; }

void *memalign(size_t alignment, size_t size) {
    size_t offset = alignment < 64 ? 64 : alignment;
    char *block = (char *)__libc_memalign(offset, offset + size) + offset;
    *header_of(block) = (Header){offset, size, 0};
    return block;
}

void free(void *block) {
    if (block) __libc_free((char *)block - header_of(block)->offset);
}

void *malloc(size_t size) { return memalign(1, size); }
void *calloc(size_t count, size_t size) { return memset(memalign(1, count * size), 0, count * size); }
void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }
size_t malloc_usable_size(void *block) { return block ? header_of(block)->size : 0; }

int posix_memalign(void **block, size_t alignment, size_t size) {
    *block = memalign(alignment, size);
    return 0;
}

void *realloc(void *old, size_t size) {
    size_t old_size = malloc_usable_size(old);
    void *block = memalign(1, size);
    if (old) memcpy(block, old, old_size < size ? old_size : size);
    free(old);
    return block;
}

int main(void) {
    Scene s = scene_open(16, 7);
    launch(&s, s.queue, NULL, NULL);
    int status = buffer_holds(&s, 8);
    scene_close(&s);
    return status;
}
