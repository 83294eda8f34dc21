muster_library(client . muster_proto deps::grpc)

muster_messages(agent_plan ${PROJECT_SOURCE_DIR} client/agent/plan.proto)
target_link_libraries(muster_agent_plan PUBLIC muster_messages)

muster_messages(keeper_messages ${PROJECT_SOURCE_DIR} client/keeper/keeper.proto)
target_link_libraries(muster_keeper_messages PUBLIC muster_messages)

muster_library(keeper keeper muster_keeper_messages muster_proto muster_watch)
include(keeper/warm/embed.cmake)
muster_library(inspect inspect muster_messages muster_base deps::elfutils)
muster_library(viewer logs muster_client muster_compression muster_report)
muster_library(report report muster_proto)
muster_library(watch watch muster_inspect muster_proto)
muster_library(agent agent muster_agent_plan muster_client muster_errors muster_keeper muster_viewer muster_watch)
