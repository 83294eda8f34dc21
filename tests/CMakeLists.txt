find_package(GTest REQUIRED)

add_custom_target(unit_tests)

# muster_test(NAME DEPENDENCIES...) makes the test NAME_test from unit/NAME.
function(muster_test name)
  muster_program(${name}_test unit/${name} ${ARGN} GTest::gmock GTest::gtest_main)
  add_dependencies(unit_tests ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endfunction()

muster_test(base muster_proto)
muster_test(core muster_core)
muster_test(placement muster_core)
muster_test(server muster_rpc muster_client)
muster_test(client muster_rpc muster_client)
muster_test(logs muster_log_store muster_viewer)
muster_test(agent muster_agent)
muster_test(simulation muster_core muster_agent)
muster_test(inspect muster_inspect)
muster_test(watch muster_core muster_report muster_watch)
muster_test(report muster_report)
muster_test(plan muster_plan)
muster_test(code muster_code)
muster_test(launch muster_launch)

# Only tools/sanitize.sh can link the fuzzers. Other builds keep them compiling.
if(MUSTER_SANITIZE STREQUAL "address")
  muster_program(fuzz fuzz muster_core muster_inspect muster_launch)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
  muster_library(fuzz fuzz muster_core muster_inspect muster_launch)
endif()
