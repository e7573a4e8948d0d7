// An OS thread is named after the thread that the program started it from, not after a carrier.

#include <sys/prctl.h>
#include <threads.h>

#include <array>
#include <cerrno>
#include <string>
#include <thread>

#include "support/harness.hpp"

namespace weft::test {
namespace {

std::string nameInKernel() {
  std::array<char, 16> name{};
  EXPECT_EQ(prctl(PR_GET_NAME, name.data()), 0);
  return name.data();
}

std::string nameOfNewOsThread() {
  std::string name;
  std::thread([&] { name = nameInKernel(); }).join();
  return name;
}

TEST(InheritedName, IsTheVirtualThreadsAndLeavesTheCarriersAlone) {
  async("a rather long first name", [] {
    const NoParking onOneCarrier;
    const std::string before = nameInKernel();
    EXPECT_EQ(nameOfNewOsThread(), "a rather long f");
    EXPECT_EQ(nameInKernel(), before);
  }).get();
}

TEST(InheritedName, ReachesAC11Thread) {
  if (sanitized) GTEST_SKIP() << "the sanitizers do not know C11 threads";
  async("payment", [] {
    thrd_t thread{};
    std::string name;
    const auto tellName = [](void* result) {
      *static_cast<std::string*>(result) = nameInKernel();
      return 0;
    };
    ASSERT_EQ(thrd_create(&thread, tellName, &name), thrd_success);
    EXPECT_EQ(thrd_join(thread, nullptr), thrd_success);
    EXPECT_EQ(name, "payment");
  }).get();
}

TEST(InheritedName, IsTheProgramsIfTheCreatorHasNone) {
  const std::string program = std::string(program_invocation_short_name).substr(0, 15);
  EXPECT_EQ(async(nameOfNewOsThread).get(), program);
  EXPECT_EQ(async([] { return blocking(nameOfNewOsThread); }).get(), program);
}

}  // namespace
}  // namespace weft::test
