#include <weft/virtual_thread.hpp>

#include "workload.hpp"

std::function<void()> everyday::startThread(std::function<void()> body) {
  return [thread = weft::startVirtual(std::move(body))] { thread.join(); };
}
