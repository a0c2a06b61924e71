// expect: clean
// The C library's string functions load whole vectors, and so read the destination that lies between two strings.
#include "scene.h"

typedef struct {
    char before[8];
    int result[4];
    char after[8];
} __attribute__((aligned(64))) Record;

int main(void) {
    Scene s = scene_open(4, 7);
    Record record = {"abc", {0}, "abd"};
    char *volatile before = record.before, *volatile after = record.after, line[32];
    volatile size_t three = 3;
    int good = 1;
    download(&s, CL_FALSE, record.result, NULL);
    for (int round = 0; round < 2; round++) {
        good &= strlen(before) == 3 && strcmp(before, after) < 0 && memcmp(before, after, three) < 0;
        good &= !strchr(after, 'x') && !memchr(before, 'x', three) && strrchr(before, 'c') && !strstr(before, after);
        good &= snprintf(line, sizeof line, "%s%s", before, after) == 6 && strcpy(line, before) && strspn(before, after) == 2;
        long_host_work();
    }
    scene_close(&s);
    return good ? all_equal(record.result, 4, 7) : WRONG;
}
