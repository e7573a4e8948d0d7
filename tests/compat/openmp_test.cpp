#include "both_kinds.hpp"

// omp.h comes with each compiler's own runtime, and the linter has none.
extern "C" {
int omp_get_level() noexcept;
int omp_get_max_threads() noexcept;
int omp_get_num_threads() noexcept;
int omp_get_thread_num() noexcept;
void omp_set_num_threads(int) noexcept;
}

namespace weft::test {
namespace {

class OpenMp : public OnBothKinds {
 protected:
  // Each brings a team of OS threads.
  static constexpr int starterCount = 16;
};
RUN_ON_BOTH_KINDS(OpenMp);

TEST_P(OpenMp, RegionsThatAreOpenAtOnceHaveTheirOwnTeams) {
  Meeting inRegions(starterCount);
  onThreads(starterCount, [&](int index) {
    const int teamSize = 2 + index % 2;
    for (int round = 0; round < 3; ++round) {
      int sum = 0;
#pragma omp parallel num_threads(teamSize) reduction(+ : sum)
      {
        if (omp_get_thread_num() == 0) inRegions.attend();
        EXPECT_EQ(omp_get_level(), 1);
        EXPECT_EQ(omp_get_num_threads(), teamSize);
#pragma omp for schedule(dynamic, 10)
        for (int i = 1; i <= 100; ++i) sum += i * index;
      }
      EXPECT_EQ(sum, 5050 * index);
      EXPECT_EQ(omp_get_level(), 0);
    }
  });
}

TEST_P(OpenMp, SettingsBelongToTheirThread) {
  const int initial = omp_get_max_threads();
  Meeting allSet(starterCount);
  onThreads(starterCount, [&](int index) {
    EXPECT_EQ(omp_get_max_threads(), initial);
    omp_set_num_threads(index + 1);
    allSet.attend();
    EXPECT_EQ(omp_get_max_threads(), index + 1);
  });
}

// libgomp waits for this lock with a system call of its own, which no hook sees.
TEST_P(OpenMp, CriticalSectionsBlockInside) {
  SlowCounter counter;
  Meeting ready(threadCount);
  onThreads(threadCount, [&](int) {
    ready.attend();
#pragma omp critical
    counter.increment();
  });
  EXPECT_EQ(counter.value(), threadCount);
}

TEST_P(OpenMp, TeamsShareACriticalSectionThatBlocks) {
  constexpr int teamSize = 2;
  SlowCounter counter;
  Meeting inRegions(starterCount * teamSize);
  onThreads(starterCount, [&](int) {
#pragma omp parallel num_threads(teamSize)
    {
      inRegions.attend();
#pragma omp critical
      counter.increment();
    }
  });
  EXPECT_EQ(counter.value(), starterCount * teamSize);
}

}  // namespace
}  // namespace weft::test
