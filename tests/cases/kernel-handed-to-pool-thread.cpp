// expect: no error
// main sets a default, a pool's thread changes it and launches, and main waits for that before it launches too.
#include "scene.h"
#include <future>
#include <thread>

int main() {
    Scene s;
    std::promise<void> go, done, quit;
    std::thread pool([&] {
        go.get_future().wait();
        int five = 5;
        ARG(s.add, 1, five);
        launch(&s, s.queue, nullptr, nullptr);
        done.set_value();
        quit.get_future().wait();
    });
    s = scene_open(16, 7);
    go.set_value();
    done.get_future().wait();
    launch(&s, s.queue, nullptr, nullptr);
    int status = buffer_holds(&s, 17);
    quit.set_value();
    pool.join();
    scene_close(&s);
    return status;
}
