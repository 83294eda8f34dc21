muster_messages(core_records ${PROJECT_SOURCE_DIR} service/core/records.proto)
target_link_libraries(muster_core_records PUBLIC muster_messages)
muster_messages(stored_event ${PROJECT_SOURCE_DIR} service/storage/stored_event.proto)
target_link_libraries(muster_stored_event PUBLIC muster_messages)
muster_messages(grpc_standard ${GRPC_PROTO_DIR}
  grpc/health/v1/health.proto grpc/reflection/v1alpha/reflection.proto)

muster_library(core core muster_core_records muster_errors muster_proto)
muster_library(storage storage muster_stored_event muster_core_records muster_proto deps::sqlite)
muster_library(log_store logs muster_compression deps::re2)
muster_library(rpc rpc muster_core muster_storage muster_log_store muster_grpc_standard deps::grpc)
# Reflection needs the descriptor of service.proto. That file has no message, so no code refers to
# its object, and the linker would leave it in the archive.
target_link_libraries(muster_rpc INTERFACE $<TARGET_OBJECTS:muster_messages>)
