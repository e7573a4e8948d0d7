#include <memory>
#include <thread>

#include "workload.hpp"

std::function<void()> everyday::startThread(std::function<void()> body) {
  return [thread = std::make_shared<std::thread>(std::move(body))] { thread->join(); };
}
