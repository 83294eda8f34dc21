#include "service/rpc/standard_calls.h"

#include <set>
#include <string>

#include "base/text.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"
#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1alpha/reflection.pb.h"
#include "service/rpc/typed_handler.h"

namespace muster {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using grpc::reflection::v1alpha::ServerReflectionRequest;
using grpc::reflection::v1alpha::ServerReflectionResponse;

constexpr char kMusterService[] = "muster.v1.Muster";

class HealthHandler final
    : public TypedHandler<rpc::ServerStream<HealthCheckRequest, HealthCheckResponse>> {
 public:
  // Without a `token`, the request is not read.
  HealthHandler(CoreDriver& driver, Call call, bool watch, std::shared_ptr<void> token)
      : TypedHandler(driver, std::move(call)), watch_(watch && token), token_(std::move(token)) {}

  void OnBegin() override {
    if (token_ == nullptr) Handle({});
  }

 private:
  void Handle(HealthCheckRequest request) override {
    token_.reset();
    const bool known = request.service().empty() || request.service() == kMusterService;
    if (!known && !watch_) {
      Finish(absl::NotFoundError("no service is named " + Quoted(request.service())));
      return;
    }
    HealthCheckResponse response;
    response.set_status(known ? HealthCheckResponse::SERVING
                              : HealthCheckResponse::SERVICE_UNKNOWN);
    Send(response, /*last=*/!watch_);
  }

  const bool watch_;
  std::shared_ptr<void> token_;
};

void AddWithImports(const FileDescriptor* file, std::set<const FileDescriptor*>& added,
                    ServerReflectionResponse& response) {
  if (!added.insert(file).second) return;
  google::protobuf::FileDescriptorProto description;
  file->CopyTo(&description);
  file->CopyJsonNameTo(&description);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(
      description.SerializeAsString());
  for (int i = 0; i < file->dependency_count(); ++i) {
    AddWithImports(file->dependency(i), added, response);
  }
}

const FileDescriptor* FindFileOfSymbol(const DescriptorPool& pool, const std::string& symbol) {
  if (const FileDescriptor* file = pool.FindFileContainingSymbol(symbol)) return file;
  // A method is known only once the file of its service has been loaded.
  pool.FindFileContainingSymbol(symbol.substr(0, symbol.rfind('.')));
  return pool.FindFileContainingSymbol(symbol);
}

ServerReflectionResponse Reflect(const ServerReflectionRequest& request) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const FileDescriptor* file = nullptr;
  switch (request.message_request_case()) {
    case ServerReflectionRequest::kListServices:
      for (const char* name :
           {kMusterService, "grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"}) {
        response.mutable_list_services_response()->add_service()->set_name(name);
      }
      return response;
    case ServerReflectionRequest::kAllExtensionNumbersOfType:
      if (pool.FindMessageTypeByName(request.all_extension_numbers_of_type()) == nullptr) break;
      response.mutable_all_extension_numbers_response()->set_base_type_name(
          request.all_extension_numbers_of_type());
      return response;
    case ServerReflectionRequest::kFileByFilename:
      file = pool.FindFileByName(request.file_by_filename());
      break;
    case ServerReflectionRequest::kFileContainingSymbol:
      file = FindFileOfSymbol(pool, request.file_containing_symbol());
      break;
    default:
      break;
  }
  if (file == nullptr) {
    response.mutable_error_response()->set_error_code(
        static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error_response()->set_error_message("no such file, symbol or extension");
    return response;
  }
  std::set<const FileDescriptor*> added;
  AddWithImports(file, added, response);
  return response;
}

class ReflectionHandler final
    : public TypedHandler<rpc::BidiStream<ServerReflectionRequest, ServerReflectionResponse>> {
 public:
  using TypedHandler::TypedHandler;

  void OnDrained() override { ReadNext(); }

 private:
  void Handle(ServerReflectionRequest request) override { Send(Reflect(request), /*last=*/false); }
};

}  // namespace

std::unique_ptr<CallHandler> MakeHealthHandler(CoreDriver& driver, Call call, bool watch) {
  constexpr int kMaxReading = 2;
  // Each call holds a copy while its request is being read, so the use count limits them.
  static const auto token = std::make_shared<char>();
  return std::make_unique<HealthHandler>(driver, std::move(call), watch,
                                         token.use_count() > kMaxReading ? nullptr : token);
}

std::unique_ptr<CallHandler> MakeReflectionHandler(CoreDriver& driver, Call call) {
  return std::make_unique<ReflectionHandler>(driver, std::move(call));
}

}  // namespace muster
