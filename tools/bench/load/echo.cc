// The floor for any unary call: gRPC at its defaults, served from one completion
// queue, with no message to parse.

#include <unistd.h>

#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "grpcpp/generic/async_generic_service.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/support/async_unary_call.h"
#include "proto/channel.h"
#include "service/storage/certificate.h"
#include "tools/bench/load/measure.h"
#include "tools/bench/load/modes.h"

namespace muster::bench {
namespace {

constexpr char kEchoPath[] = "/bench.Echo/Echo";

struct EchoCall {
  enum Step { kArriving, kReading, kAnswering };

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream{&context};
  grpc::ByteBuffer bytes;
  Step step = kArriving;
};

std::shared_ptr<grpc::ServerCredentials> EchoCredentials(const std::optional<TlsKeys>& keys) {
  if (!keys) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({keys->private_key, keys->certificate});
  return grpc::SslServerCredentials(options);
}

// Writes its port to `ready` and closes that.
void ServeEchoes(const std::optional<TlsKeys>& keys, Fd& ready) {
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", EchoCredentials(keys), &port);
  builder.RegisterAsyncGenericService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  const auto expect_call = [&] {
    auto* call = new EchoCall;
    service.RequestCall(&call->context, &call->stream, queue.get(), queue.get(), call);
  };
  expect_call();
  Must(WriteAll(ready.get(), absl::StrCat(port)));
  ready.Reset();
  void* tag = nullptr;
  for (bool ok = false; queue->Next(&tag, &ok) && ok;) {
    auto* call = static_cast<EchoCall*>(tag);
    if (call->step == EchoCall::kArriving) {
      call->step = EchoCall::kReading;
      call->stream.Read(&call->bytes, call);
    } else if (call->step == EchoCall::kReading) {
      call->step = EchoCall::kAnswering;
      call->stream.WriteAndFinish(call->bytes, {}, grpc::Status::OK, call);
      expect_call();
    } else {
      delete call;
    }
  }
}

}  // namespace

void RunEcho(const Settings& settings) {
  std::optional<TlsKeys> keys;
  if (settings.Number("tls") != 0) keys = Must(MakeTlsKeys());
  Pipe ready = Must(MakePipe());
  ForkHelper([&] { ServeEchoes(keys, ready.write); });
  ready.write.Reset();
  const std::string address = "ipv4:127.0.0.1:" + Must(ReadAll(ready.read.get(), 16));

  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(kTlsName);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto credentials = keys ? grpc::SslCredentials({.pem_root_certs = keys->certificate})
                                : grpc::InsecureChannelCredentials();
  grpc::GenericStub stub(grpc::CreateCustomChannel(address, credentials, arguments));
  grpc::CompletionQueue queue;
  const grpc::Slice payload(std::string(16, 'v'));
  const grpc::ByteBuffer request(&payload, 1);
  const double time = MedianSeconds(settings.Number("count"), [&] {
    grpc::ClientContext context;
    grpc::ByteBuffer response;
    grpc::Status status;
    const auto call = stub.PrepareUnaryCall(&context, kEchoPath, request, &queue);
    call->StartCall();
    call->Finish(&response, &status, &status);
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    CHECK(status.ok() && response.Length() == request.Length()) << status.error_message();
  });
  PrintFigures({{"time", time}});
  _exit(0);  // Shutting gRPC down can take seconds.
}

}  // namespace muster::bench
