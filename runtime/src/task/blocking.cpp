#include <weft/blocking.hpp>
#include <weft/detail/error_report.hpp>
#include <weft/this_thread.hpp>

#include "sched/src/blocking/blocking_pool.hpp"
#include "sched/src/fiber/inheritance.hpp"

namespace weft::detail {
namespace {

struct UserJob final : BlockingJob {
  explicit UserJob(Payload& payload) noexcept : call(payload) {}

  void run() noexcept override {
    inheritance.swap(Inheritance::current());
    try {
      call.run();
    } catch (...) {
      error = std::current_exception();
    }
    inheritance.swap(Inheritance::current());
  }

  Payload& call;
  Inheritance inheritance = Inheritance::current();
  std::exception_ptr error;
};

}  // namespace

void runBlocking(Payload& call) {
  UserJob job(call);
  try {
    BlockingPools::instance().calls.run(job);
  } catch (const Cancelled&) {
    if (job.error) reportError(this_thread::name(), job.error);  // The caller will never see it.
    throw;
  }
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace weft::detail
