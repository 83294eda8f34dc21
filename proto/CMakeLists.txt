file(GLOB protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} muster/v1/*.proto)
muster_messages(messages ${CMAKE_CURRENT_SOURCE_DIR} ${protos})
muster_library(proto . muster_messages muster_base deps::openssl deps::zlib)
muster_library(errors errors muster_proto)
