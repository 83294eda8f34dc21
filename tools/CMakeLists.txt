muster_library(run run muster_launch muster_rpc)
muster_program(muster cli muster_rpc muster_run muster_report CLI11::CLI11)
target_compile_definitions(muster PRIVATE MUSTER_VERSION="${PROJECT_VERSION}"
  $<$<BOOL:${MUSTER_STATIC}>:MUSTER_STATIC>)
if(MUSTER_STATIC AND protobuf_VERSION MATCHES "^3[.]21[.]")
  # See cli/static_protobuf.cc.
  target_link_options(muster PRIVATE
    -Wl,--wrap=_ZN6google8protobuf8internal20AddDescriptorsRunnerC1EPKNS1_15DescriptorTableE)
endif()
include(CheckCXXSourceCompiles)
check_cxx_source_compiles([[
  #include "absl/status/status.h"
  int main() { return sizeof(absl::debian3::Status); }]] MUSTER_DEBIAN_12_ABSEIL)
if(MUSTER_STATIC AND MUSTER_DEBIAN_12_ABSEIL AND grpc_VERSION STREQUAL "1.51.1")
  # See cli/static_grpc.cc.
  set_source_files_properties(cli/static_grpc.cc PROPERTIES
    COMPILE_DEFINITIONS MUSTER_TRIM_GRPC SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
  foreach(member 7InitAllEv 15SetThreadingAllEb 17IsThreadedDefaultEv
      3RunEP12grpc_closureN4absl7debian36StatusENS_12ExecutorTypeENS_15ExecutorJobTypeE)
    target_link_options(muster PRIVATE -Wl,--wrap=_ZN9grpc_core8Executor${member})
  endforeach()
endif()
if(MUSTER_STATIC)
  # Each process of a job faults its code in afresh, so what they run lies together.
  # order.sh makes the list. Names that have gone stale do no harm.
  set(order ${CMAKE_CURRENT_SOURCE_DIR}/cli/hot_symbols.txt)
  target_link_options(muster PRIVATE
    -Wl,--symbol-ordering-file=${order},--no-warn-symbol-ordering)
  set_target_properties(muster PROPERTIES LINK_DEPENDS ${order})
  if(CMAKE_BUILD_TYPE STREQUAL "Release")
    # It is copied to other hosts. Profilers and debuggers find the symbols beside it.
    add_custom_command(TARGET muster POST_BUILD WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
      COMMAND ${CMAKE_COMMAND} -E rename muster muster.debug
      COMMAND ${CMAKE_OBJCOPY} --strip-all --add-gnu-debuglink=muster.debug muster.debug muster
      BYPRODUCTS ${PROJECT_BINARY_DIR}/muster.debug)
  endif()
endif()
if(MUSTER_TESTS)
  add_subdirectory(bench)
endif()
