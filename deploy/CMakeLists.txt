muster_messages(code_messages ${PROJECT_SOURCE_DIR} deploy/code/code.proto)
muster_library(plan plan muster_agent_plan muster_code_messages muster_proto deps::yaml)
muster_library(code code muster_plan deps::tls deps::xxhash deps::zstd)

muster_messages(launch_messages ${PROJECT_SOURCE_DIR} deploy/launch/launch.proto
  deploy/launch/hosts/survey.proto)
target_link_libraries(muster_launch_messages PUBLIC muster_agent_plan muster_code_messages)
muster_library(launch launch muster_launch_messages muster_code muster_agent muster_report)
