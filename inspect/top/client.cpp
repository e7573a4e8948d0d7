#include "client.hpp"

#include <weft/inspect.hpp>
#include <weft/weft.hpp>

namespace top {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 90s;
constexpr std::size_t maxStatusLine = 4096;

weft::UnixStream connectTo(const std::string& target) {
  const bool isProcess = !target.empty() && target.size() < 10 &&
                         target.find_first_not_of("0123456789") == std::string::npos;
  const std::string path = isProcess ? weft::Inspector::pathFor(std::stoi(target)) : target;
  std::error_code error;
  weft::UnixStream stream = weft::UnixStream::connect(path, patience, error);
  if (error == std::errc::no_such_file_or_directory || error == std::errc::connection_refused) {
    throw std::runtime_error("nothing listens at " + path +
                             "; is the process running, and has it made a weft::Inspector?");
  }
  if (error) throw std::system_error(error, path);
  if (isProcess && stream.peerCredentials().process != std::stoi(target)) {
    throw std::runtime_error(path + " belongs to another process");
  }
  return stream;
}

// Throws the process's reason if its next line is not the expected one.
void expectLine(weft::BufferedReader& reader, std::string_view expected) {
  const std::string line = reader.readLine(maxStatusLine, patience).value_or("");
  if (line != expected)
    throw std::runtime_error(line.empty() ? "the process gave no answer" : line);
}

std::string readDocument(weft::BufferedReader& reader) {
  expectLine(reader, "ok");
  std::string document;
  std::array<char, 65536> part{};
  while (const std::size_t size = reader.read(part, patience)) document.append(part.data(), size);
  return document;
}

}  // namespace

std::string ask(const std::string& target, const std::string& request) {
  weft::UnixStream stream = connectTo(target);
  stream.writeAll(request + '\n', patience);
  weft::BufferedReader reader(stream);
  return readDocument(reader);
}

std::string takeTrace(const std::string& target, std::chrono::nanoseconds length) {
  weft::UnixStream stream = connectTo(target);
  stream.writeAll("trace\n", patience);
  weft::BufferedReader reader(stream);
  expectLine(reader, "tracing");
  weft::this_thread::sleepFor(length);
  stream.shutdownWrite();
  return readDocument(reader);
}

}  // namespace top
