// What the examples in C++ share: reporting an error or a wrong answer.

#ifndef EXAMPLE_HPP
#define EXAMPLE_HPP

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

inline void expect(bool holds, const char *claim) {
    if (!holds) throw std::logic_error(std::string("it is not true that ") + claim);
}

// Gives the exit status.
inline int run(void (*example)()) {
    try {
        example();
        return EXIT_SUCCESS;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return EXIT_FAILURE;
    }
}

#endif
