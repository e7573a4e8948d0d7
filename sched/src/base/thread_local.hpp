#pragma once

#include <bit>
#include <cstdint>
#include <weft/detail/carrier_head.hpp>

#include "assert.hpp"
#include "critical_section.hpp"

/// Thread-local storage at a fixed offset, read without a call into the dynamic loader. Like any
/// `thread_local`, it belongs to the virtual thread.
#define WEFT_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) constinit thread_local

namespace weft::detail {

/// A `WEFT_THREAD_LOCAL` that belongs to the OS thread, so that a fiber gets its carrier's. A fiber
/// must use it in a `CriticalSection`, and not keep the reference across a switch.
template <class T>
class PerOsThread {
 public:
  constexpr PerOsThread() noexcept = default;

  T& operator*() noexcept {
    WEFT_ASSERT(CriticalSection::staysPut());
    auto address = reinterpret_cast<std::uintptr_t>(&value_);
    asm("" : "+r"(address));  // The compiler must not take the result for `value_` itself.
    return *std::bit_cast<T*>(address + weftThread.toOsThread);
  }

  T* operator->() noexcept { return &**this; }

 private:
  T value_{};
};

}  // namespace weft::detail
