#include <weft/asio_stream.hpp>
// These need what that has included.
#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <fstream>
#include <set>

#include "stream_kinds.hpp"

namespace weft::test {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace beast_http = beast::http;

static_assert(beast::is_sync_stream<AsioStream>::value);

// Without those that a slow machine makes the runtime start. Until they have named themselves, they
// have the name of the delay scheduler's. An ended thread has none.
long steadyOsThreadCount() {
  const std::set<std::string> passing{"", "weft-delay", "weft-libdw", "weft-spare", "weft-stall"};
  const NoParking readsProcItself;
  long count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::getline(std::ifstream(task.path() / "comm"), name);
    count += passing.contains(name) ? 0 : 1;
  }
  return count;
}

class Beast : public OnEachKind {};

INSTANTIATE_FOR_EACH_KIND(Beast);

TEST_P(Beast, AsioAlgorithmsSeeDeadlinesAndTheEnd) {
  AsioStream in(near);
  AsioStream out(far);
  asio::write(out,
              std::array{asio::buffer("one", 3), asio::buffer("", 0), asio::buffer(";two", 4)});
  std::string text;
  EXPECT_EQ(asio::read_until(in, asio::dynamic_buffer(text), ';'), 4U);
  beast::error_code error;
  in.setDeadline(2ms);
  asio::read_until(in, asio::dynamic_buffer(text), '!', error);
  EXPECT_EQ(error, asio::error::timed_out);
  far.shutdownWrite();
  in.setDeadline({});
  asio::read_until(in, asio::dynamic_buffer(text), '!', error);
  EXPECT_EQ(error, asio::error::eof);
  EXPECT_EQ(text, "one;two");
}

TEST_P(Beast, HttpGoesThereAndBack) {
  const std::string body = numbered(rounds(900'000));
  inParallel(2, [&](int role) {
    AsioStream stream(role == 0 ? near : far);
    beast::flat_buffer buffer;
    beast_http::request<beast_http::string_body> request(beast_http::verb::post, "/", 11,
                                                         role == 0 ? body : "");
    request.chunked(true);
    beast_http::response<beast_http::string_body> response;
    if (role == 0) {
      beast_http::write(stream, request);
      beast_http::read(stream, buffer, response);
      EXPECT_TRUE(response.body() == body);
    } else {
      beast_http::read(stream, buffer, request);
      response.body() = request.body();
      response.prepare_payload();
      beast_http::write(stream, response);
    }
  });
}

TEST_P(Beast, AWebSocketEchoesAndClosesWithNoThreadOfItsOwn) {
  const long threadsBefore = async(steadyOsThreadCount).get();
  const std::string text = numbered(rounds(300'000));
  inParallel(2, [&](int role) {
    beast::websocket::stream<AsioStream> socket(role == 0 ? near : far);
    beast::flat_buffer buffer;
    if (role == 0) {
      socket.handshake("localhost", "/");
      socket.write(asio::buffer(text));
      socket.read(buffer);
      EXPECT_TRUE(beast::buffers_to_string(buffer.data()) == text);
      EXPECT_LE(steadyOsThreadCount(), threadsBefore);
      return socket.close(beast::websocket::close_code::normal);
    }
    socket.accept();
    socket.read(buffer);
    socket.write(buffer.data());
    beast::error_code error;
    socket.read(buffer, error);
    EXPECT_EQ(error, beast::websocket::error::closed);
  });
  EXPECT_FALSE(near.isOpen() || far.isOpen());
}

TEST_P(Beast, CancellationUnwindsThroughIt) {
  auto reading = async([&] {
    AsioStream stream(near);
    beast::flat_buffer buffer;
    beast_http::request<beast_http::string_body> request;
    beast_http::read(stream, buffer, request);
  });
  reading.cancel();
  EXPECT_THROW(reading.get(), TaskCancelled);
}

}  // namespace
}  // namespace weft::test
