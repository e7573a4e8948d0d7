// The query server with four OS threads for each tenant, each with a connection of its own. The
// HTTP side, the tenant's queue limit and the time limit are the same; the kernel shares out the
// CPUs.

#include <condition_variable>
#include <deque>
#include <thread>
#include <weft/http/server.hpp>
#include <weft/weft.hpp>

#include "query-server/options.hpp"
#include "query-server/routes.hpp"

namespace {

using namespace query;

class Workers {
 public:
  Workers(const std::filesystem::path& file, const Options& options) : options_(options) {
    for (int i = 0; i < 4; ++i) {
      std::thread([this, file] { work(ReadOnlyDatabase(file)); }).detach();
    }
  }

  Outcome run(const std::string& sql) {
    Job job{sql, options_.timeQuota, {}};
    auto result = job.promise.future();
    std::unique_lock held(mutex_);
    if (queue_.size() >= options_.tenantQueue) throw weft::Rejected("the queue is full");
    queue_.push_back(std::move(job));
    held.unlock();
    hasJob_.notify_one();
    return result.get();
  }

 private:
  struct Job {
    std::string sql;
    weft::Deadline deadline;
    weft::Promise<Outcome> promise;
  };

  [[noreturn]] void work(ReadOnlyDatabase database) {
    for (;;) {
      std::unique_lock held(mutex_);
      hasJob_.wait(held, [this] { return !queue_.empty(); });
      Job job = std::move(queue_.front());
      queue_.pop_front();
      held.unlock();
      try {
        if (job.deadline.passed()) throw Busy("the time was up before the query could start");
        auto inTime = [&] { return !job.deadline.passed(); };
        job.promise.setValue(
            Outcome{database.run(job.sql, options_.resultBytes, inTime), "timeQuota"});
      } catch (const std::exception&) {
        job.promise.setException(std::current_exception());
      }
    }
  }

  const Options& options_;
  std::mutex mutex_;
  std::condition_variable hasJob_;
  std::deque<Job> queue_;
};

}  // namespace

int main(int argc, char** argv) {
  const auto parsed = parseOptions(argc, argv);
  const auto* options = std::get_if<Options>(&parsed);
  if (!options) return static_cast<int>(std::get<samples::ExitStatus>(parsed));
  const Catalogue catalogue = readCatalogue(options->folder, options->demos);
  std::map<std::string, Workers> tenants;
  for (const auto& [name, file] : catalogue) tenants.try_emplace(name, file, *options);
  const Runner run = [&](const auto& tenant, const std::string& sql) {
    return tenants.at(tenant.first).run(sql);
  };
  weft::http::serve(routesFor(catalogue, run), options->server);
  std::_Exit(0);  // The workers never end.
}
