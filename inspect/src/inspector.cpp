// A client sends one line: overview, dump, json, metrics, trace, or stacks and a row's key. "all "
// before it keeps Weft's own frames. It gets the line "ok" and the document, or a line with what is
// wrong. Before those, the line "tracing" says that a trace has begun. That lasts until the client
// sends more or stops sending, and at most a minute.

#include <unistd.h>

#include <filesystem>
#include <weft/inspect.hpp>
#include <weft/weft.hpp>

#include "overview.hpp"
#include "sched/src/process/os_thread.hpp"

namespace weft {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t maxRequest = 4096;
constexpr auto timeToAsk = 10s;
constexpr auto timeToTakeAnswer = 30s;
constexpr auto maxTrace = 60s;
constexpr auto pauseWithoutDescriptors = 1s;

std::string answerTo(UnixStream& client) {
  BufferedReader reader(client);
  std::string request = reader.readLine(maxRequest, timeToAsk).value_or("");
  const auto strip = [&request](std::string_view word) {
    const bool found = request.starts_with(word);
    if (found) request.erase(0, word.size());
    return found;
  };
  const Frames frames = strip("all ") ? Frames::all : Frames::ofProgram;
  if (strip("stacks ")) return detail::stacksOfRow(request, frames);
  if (request == "overview") return detail::overviewJson();
  if (request == "dump") return toString(snapshotThreads(Stacks::all, frames));
  if (request == "json") return toJson(snapshotThreads(Stacks::all, frames));
  if (request == "metrics") return metricsText();
  if (request != "trace")
    throw std::invalid_argument("ask for overview, dump, json, metrics, trace or stacks");
  Trace trace;
  client.writeAll("tracing\n", timeToTakeAnswer);
  std::error_code over;
  reader.readLine(maxRequest, maxTrace, over);
  return traceJson(trace.stop());
}

void serve(UnixStream& client) {
  std::error_code gone;
  try {
    // The socket has the right mode only from just after it was made.
    const uid_t user = client.peerCredentials().user;
    if (user != geteuid() && user != 0) throw std::runtime_error("it belongs to another user");
    const std::string answer = answerTo(client);
    client.writeParts(std::array<std::string_view, 2>{"ok\n", answer}, timeToTakeAnswer, gone);
  } catch (const std::exception& error) {
    client.writeAll(std::string(error.what()) + '\n', timeToAsk, gone);
  }
}

}  // namespace

class Inspector::Server {
 public:
  explicit Server(std::string_view path)
      : listener_(UnixListener::bind(path)), file_(std::filesystem::absolute(path)) {
    std::filesystem::permissions(
        file_, std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
    thread_ = detail::startOsThread("weft-inspect", [this] { run(); });
  }

  ~Server() {
    stopped_.countDown();
    listener_.close();
    {
      const std::lock_guard held(mutex_);
      client_.close();
    }
    thread_.join();
    unlink(file_.c_str());
  }

  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  [[nodiscard]] bool belongsToParent() const noexcept { return process_ != getpid(); }

 private:
  void run() {
    for (std::error_code error; !stopped_.waitFor(error ? pauseWithoutDescriptors : 0s);) {
      UnixStream accepted = listener_.accept(error);
      std::unique_lock held(mutex_);
      if (error || stopped_.waitFor(0s)) continue;
      client_ = std::move(accepted);
      held.unlock();
      serve(client_);
      client_.close();
    }
  }

  pid_t process_ = getpid();
  UnixListener listener_;
  std::filesystem::path file_;
  Latch stopped_{1};
  std::mutex mutex_;  // Guards which stream `client_` is.
  UnixStream client_;
  std::thread thread_;
};

std::string Inspector::pathFor(int process) {
  return "/tmp/weft-" + std::to_string(process) + ".sock";
}

Inspector::Inspector() : Inspector(pathFor(getpid())) {}

Inspector::Inspector(std::string_view path) {
  if (path.starts_with('@')) {
    throw std::invalid_argument(
        "weft: an Inspector needs a path, since anyone can reach an abstract name");
  }
  server_ = std::make_unique<Server>(path);
}

Inspector::~Inspector() {
  if (server_->belongsToParent()) static_cast<void>(server_.release());  // Its thread is there too.
}

}  // namespace weft
