muster_messages(record_messages ${PROJECT_SOURCE_DIR} tools/record/record.proto)
target_link_libraries(muster_record_messages PUBLIC muster_code_messages)
muster_library(record record muster_record_messages muster_code muster_storage)
muster_messages(run_messages ${PROJECT_SOURCE_DIR} tools/run/supervisor.proto)
target_link_libraries(muster_run_messages PUBLIC muster_messages)
muster_library(run run muster_run_messages muster_launch muster_record muster_rpc)
muster_messages(dashboard_api ${PROJECT_SOURCE_DIR} tools/cli/dashboard/api.proto)
target_link_libraries(muster_dashboard_api PUBLIC muster_messages)
muster_page(dashboard_page cli/dashboard/page)
muster_program(muster cli muster_rpc muster_run muster_report)
target_link_libraries(muster PRIVATE muster_dashboard_api muster_dashboard_page deps::event)
target_compile_definitions(muster PRIVATE MUSTER_VERSION="${PROJECT_VERSION}"
  $<$<BOOL:${MUSTER_STATIC}>:MUSTER_STATIC>)
if(MUSTER_STATIC AND CMAKE_BUILD_TYPE STREQUAL "Release")
  # The binary is stripped, since it is copied to other hosts. Profilers and debuggers find its
  # symbols beside it.
  add_custom_command(TARGET muster POST_BUILD WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
    COMMAND ${CMAKE_COMMAND} -E rename muster muster.debug
    COMMAND ${CMAKE_OBJCOPY} --strip-all --add-gnu-debuglink=muster.debug muster.debug muster
    BYPRODUCTS ${PROJECT_BINARY_DIR}/muster.debug)
endif()
if(MUSTER_TESTS)
  add_subdirectory(bench)
endif()
