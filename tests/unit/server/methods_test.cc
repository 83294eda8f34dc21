// The table of methods against the protocol's own description of its service.
#include "proto/methods.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "google/protobuf/descriptor.h"
#include "gtest/gtest.h"
#include "proto/channel.h"

namespace muster {
namespace {

using google::protobuf::Descriptor;

std::string Signature(absl::string_view path, bool client_streams, const Descriptor* request,
                      bool server_streams, const Descriptor* response) {
  return absl::StrCat(path, "(", client_streams ? "stream " : "", request->full_name(),
                      ") returns (", server_streams ? "stream " : "", response->full_name(), ")");
}

template <typename Method>
std::string Signature(Method method) {
  return Signature(absl::StrCat(kServicePath, method.name), Method::kClientStreams,
                   Method::Request::descriptor(), Method::kServerStreams,
                   Method::Response::descriptor());
}

TEST(Methods, TheTableHasExactlyTheMethodsOfTheService) {
  const auto* service =
      google::protobuf::DescriptorPool::generated_pool()->FindServiceByName("muster.v1.Muster");
  ASSERT_NE(service, nullptr);
  std::vector<std::string> declared;
  for (int i = 0; i < service->method_count(); ++i) {
    const auto* method = service->method(i);
    declared.push_back(Signature(absl::StrCat("/", service->full_name(), "/", method->name()),
                                 method->client_streaming(), method->input_type(),
                                 method->server_streaming(), method->output_type()));
  }
  const std::vector<std::string> listed = std::apply(
      [](auto... methods) { return std::vector{Signature(methods)...}; }, rpc::kAllMethods);
  EXPECT_THAT(listed, testing::UnorderedElementsAreArray(declared));
}

}  // namespace
}  // namespace muster
