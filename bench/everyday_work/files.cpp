// Files in the page cache, stdio and child processes.

#include <cstdio>
#include <fstream>
#include <mutex>
#include <vector>
#include <weft/file.hpp>

#include "tests/support/descriptors.hpp"
#include "workload.hpp"

namespace everyday {
namespace {

using weft::test::Fd;
using weft::test::Scratch;

constexpr double fileGoal = 1.2;
const std::string line = std::string(99, 'x') + '\n';

void checkLines(const std::string& path, long lines) {
  check(std::filesystem::file_size(path) == lines * line.size(), "the file has every line");
}

Timing append(long rounds, int threads, int fileCount) {
  const Scratch scratch;
  std::vector<Fd> files;
  files.reserve(fileCount);
  for (int i = 0; i < fileCount; ++i) {
    files.emplace_back(
        open((scratch / std::to_string(i)).c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600));
  }
  const Timing timing = repeat(
      threads, rounds, [&](int thread, long) { weft::test::put(files[thread % fileCount], line); });
  for (int i = 0; i < fileCount; ++i)
    checkLines(scratch / std::to_string(i), timing.operations / fileCount);
  return timing;
}

Timing logByOfstream(long rounds, int threads) {
  const Scratch scratch;
  std::ofstream log(scratch / "log");
  std::mutex mutex;
  const Timing timing = repeat(threads, rounds, [&](int, long) {
    const std::lock_guard held(mutex);
    log << line << std::flush;
  });
  checkLines(scratch / "log", timing.operations);
  return timing;
}

Timing logByStdio(long rounds, int threads) {
  const Scratch scratch;
  FILE* log = std::fopen((scratch / "log").c_str(), "w");
  check(log != nullptr, "fopen");
  const Timing timing = repeat(threads, rounds, [&](int, long) {
    std::fputs(line.c_str(), log);
    std::fflush(log);
  });
  checkLines(scratch / "log", timing.operations);
  std::fclose(log);
  return timing;
}

// A way to read and to write a whole file.
struct FileInterface {
  const char* name;
  std::size_t (*read)(const std::string& path, std::string& into);
  void (*write)(const std::string& path, const std::string& text);
};

constexpr std::array<FileInterface, 3> fileInterfaces{{
    {"libc",
     [](const std::string& path, std::string& into) -> std::size_t {
       return read(Fd(open(path.c_str(), O_RDONLY)), into.data(), into.size());
     },
     [](const std::string& path, const std::string& text) {
       weft::test::put(Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600)), text);
     }},
    {"std",
     [](const std::string& path, std::string& into) -> std::size_t {
       return std::ifstream(path).read(into.data(), std::ssize(into)).gcount();
     },
     [](const std::string& path, const std::string& text) { std::ofstream(path) << text; }},
    {"weft",
     [](const std::string& path, std::string& into) {
       return weft::File::open(path).readAt(0, into);
     },
     [](const std::string& path, const std::string& text) {
       weft::File::open(path, weft::OpenMode::replace).writeAt(0, text);
     }},
}};

Timing readFile(long rounds, int threads, std::size_t size, FileInterface interface) {
  const Scratch scratch;
  const std::string path = scratch / "data";
  const std::string text = weft::test::numbered(size);
  interface.write(path, text);
  std::vector buffers(threads, std::string(size, '\0'));
  const Timing timing = repeat(threads, rounds, [&](int thread, long) {
    check(interface.read(path, buffers[thread]) == size, "the whole file is read");
  });
  for (const std::string& buffer : buffers) check(buffer == text, "the file's text is read");
  return timing;
}

// Each file is removed at once, so that the folder does not grow with the length of the run.
Timing createFile(long rounds, int threads, FileInterface interface) {
  const Scratch scratch;
  return repeat(threads, rounds, [&](int thread, long round) {
    const std::string path = scratch / std::to_string(round * threads + thread);
    interface.write(path, line);
    if (round == 0) checkLines(path, 1);
    check(unlink(path.c_str()) == 0, "the file was made");
  });
}

Timing printToBuffer(long rounds, bool (*print)(FILE*)) {
  FILE* sink = std::fopen("/dev/null", "w");
  check(sink != nullptr, "fopen");
  const Timing timing = repeat(1, rounds, [&](int, long) { check(print(sink), "printing"); });
  std::fclose(sink);
  return timing;
}

Timing readChild(long rounds, int threads) {
  return repeat(threads, rounds, [](int, long) {
    FILE* child = popen("echo y", "r");
    check(child != nullptr && std::fgetc(child) == 'y', "the child answers");
    check(pclose(child) == 0, "the child succeeds");
  });
}

}  // namespace

void addFiles() {
  for (const int threads : {1, 8})
    add(named("append", threads), "libc", with(append, threads, threads), fileGoal);
  add("append-shared/8", "libc", with(append, 8, 1), fileGoal);
  for (const int threads : {1, 8}) {
    add(named("log", threads), "std", with(logByOfstream, threads), fileGoal);
    add(named("log", threads), "libc", with(logByStdio, threads), fileGoal);
  }
  for (const int threads : {1, 8}) {
    for (const FileInterface& each : fileInterfaces)
      add(named("read-4KiB", threads), each.name, with(readFile, threads, 4096, each), fileGoal);
  }
  for (const FileInterface& each : fileInterfaces)
    add("read-1MiB/8", each.name, with(readFile, 8, 1 << 20, each), fileGoal);
  for (const int threads : {1, 8}) {
    for (const FileInterface& each : fileInterfaces)
      add(named("create", threads), each.name, with(createFile, threads, each), fileGoal);
  }
  add("fprintf/1", "libc",
      with(
          printToBuffer,
          +[](FILE* to) { return std::fprintf(to, "%s %d\n", "request", 12345) == 14; }));
  add("putc/1", "libc",
      with(
          printToBuffer, +[](FILE* to) { return std::putc('x', to) == 'x'; }));
  add("popen/8", "libc", with(readChild, 8));
}

}  // namespace everyday
