// The calls that protoc's stubs and services make, with byte buffers in place of messages.

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/client_unary_call.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include "both_kinds.hpp"

namespace weft::test {
namespace {

using grpc::ByteBuffer;
using grpc::internal::RpcMethod;

ByteBuffer toBuffer(const std::string& text) {
  const grpc::Slice slice(text);
  return {&slice, 1};
}

std::string toText(const ByteBuffer& buffer) {
  grpc::Slice slice;
  if (!buffer.DumpToSingleSlice(&slice).ok()) return "(no message)";
  return {slice.begin(), slice.end()};
}

// Answers only when it has a message from every caller. The server runs it on OS threads.
class EchoService : public grpc::Service {
 public:
  static constexpr const char* unaryName = "/test.Echo/Unary";
  static constexpr const char* streamName = "/test.Echo/Stream";

  explicit EchoService(int callers) : allCalling_(callers) {
    using namespace grpc::internal;
    AddMethod(new RpcServiceMethod(
        unaryName, RpcMethod::NORMAL_RPC,
        new RpcMethodHandler<EchoService, ByteBuffer, ByteBuffer>(&EchoService::unary, this)));
    AddMethod(new RpcServiceMethod(
        streamName, RpcMethod::BIDI_STREAMING,
        new BidiStreamingHandler<EchoService, ByteBuffer, ByteBuffer>(&EchoService::stream, this)));
  }

 private:
  grpc::Status unary(grpc::ServerContext*, const ByteBuffer* request, ByteBuffer* reply) {
    allCalling_.attend();
    const std::string text = toText(*request);
    if (text.starts_with("refuse")) return {grpc::StatusCode::INVALID_ARGUMENT, text};
    *reply = toBuffer(text);
    return grpc::Status::OK;
  }

  grpc::Status stream(grpc::ServerContext*,
                      grpc::ServerReaderWriter<ByteBuffer, ByteBuffer>* peer) {
    for (ByteBuffer message; peer->Read(&message);) {
      allCalling_.attend();
      peer->Write(message);
    }
    return grpc::Status::OK;
  }

  Meeting allCalling_;
};

class Grpc : public OnBothKinds {
 protected:
  void SetUp() override {
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_);
    server_ = builder.RegisterService(&service_).BuildAndStart();
    ASSERT_NE(server_, nullptr);
  }

  [[nodiscard]] std::shared_ptr<grpc::Channel> openChannel() const {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    return grpc::CreateCustomChannel("ipv4:127.0.0.1:" + std::to_string(port_),
                                     grpc::InsecureChannelCredentials(), arguments);
  }

  // The reply, or the error's message after "error: ".
  static std::string call(grpc::Channel& channel, const std::string& request) {
    grpc::ClientContext context;
    ByteBuffer reply;
    const grpc::Status status = grpc::internal::BlockingUnaryCall(
        &channel, RpcMethod(EchoService::unaryName, RpcMethod::NORMAL_RPC), &context,
        toBuffer(request), &reply);
    return status.ok() ? toText(reply) : "error: " + status.error_message();
  }

 private:
  EchoService service_{threadCount};
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};
RUN_ON_BOTH_KINDS(Grpc);

TEST_P(Grpc, CallsOnOneChannelGetTheirOwnRepliesAndErrors) {
  const auto channel = openChannel();
  onThreads(threadCount, [&](int index) {
    for (int round = 0; round < 4; ++round) {
      const std::string text = std::to_string(index) + "/" + std::to_string(round);
      if ((index + round) % 3 == 0) {
        EXPECT_EQ(call(*channel, "refuse " + text), "error: refuse " + text);
      } else {
        EXPECT_EQ(call(*channel, text), text);
      }
    }
  });
}

TEST_P(Grpc, EachThreadOpensUsesAndClosesAChannel) {
  onThreads(threadCount, [&](int index) {
    EXPECT_EQ(call(*openChannel(), std::to_string(index)), std::to_string(index));
  });
}

TEST_P(Grpc, StreamsKeepTheirMessagesApart) {
  const auto channel = openChannel();
  onThreads(threadCount, [&](int index) {
    grpc::ClientContext context;
    const std::unique_ptr<grpc::ClientReaderWriter<ByteBuffer, ByteBuffer>> stream(
        grpc::internal::ClientReaderWriterFactory<ByteBuffer, ByteBuffer>::Create(
            channel.get(), RpcMethod(EchoService::streamName, RpcMethod::BIDI_STREAMING),
            &context));
    for (int round = 0; round < 4; ++round) {
      const std::string text = std::to_string(index) + "/" + std::to_string(round);
      ByteBuffer reply;
      EXPECT_TRUE(stream->Write(toBuffer(text)));
      EXPECT_TRUE(stream->Read(&reply));
      EXPECT_EQ(toText(reply), text);
    }
    EXPECT_TRUE(stream->WritesDone());
    EXPECT_TRUE(stream->Finish().ok());
  });
}

}  // namespace
}  // namespace weft::test
