muster_library(run run muster_launch muster_rpc)
muster_program(muster cli muster_rpc muster_run muster_report CLI11::CLI11)
target_compile_definitions(muster PRIVATE MUSTER_VERSION="${PROJECT_VERSION}"
  $<$<BOOL:${MUSTER_STATIC}>:MUSTER_STATIC>)
if(MUSTER_TESTS)
  add_subdirectory(bench)
endif()
