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
// one handle of clinch.h, can be moved but not copied, and may be destroyed at any time. Errors are thrown as
// clinch::error.

#ifndef CLINCH_HPP
#define CLINCH_HPP

#include "clinch/context.hpp"
#include "clinch/core.hpp"
#include "clinch/future.hpp"
#include "clinch/kernel.hpp"
#include "clinch/memory.hpp"

#endif
