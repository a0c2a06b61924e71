// clinch for C++17: OpenCL with no queues, events, flushes or wait lists.
//
//     clinch::context gpu;
//     auto scale = gpu.build(source).kernel<clinch::in<float>, clinch::out<float>, float>("scale");
//     auto x = gpu.upload(std::move(values));
//     auto y = gpu.buffer<float>(x.size());
//     scale(x.size(), x, y, 10.0f);
//     std::vector<float> result = y.download().get();
//
// Results are those of running the calls one by one, yet calls return at once and commands overlap. Every object owns
// one handle of clinch.h, can be moved but not copied, and may be destroyed at any time. One that was moved from is
// empty: it can be assigned to, and a command on it throws. So is any but a context that is made with no arguments.
// Errors are thrown as clinch::error.

#ifndef CLINCH_HPP
#define CLINCH_HPP

#if __cplusplus < 201703L && !(defined(_MSVC_LANG) && _MSVC_LANG >= 201703L)
#error "clinch.hpp needs C++17: compile with -std=c++17, or use clinch.h"
#endif

#include "clinch/context.hpp"
#include "clinch/core.hpp"
#include "clinch/future.hpp"
#include "clinch/kernel.hpp"
#include "clinch/memory.hpp"

#endif
