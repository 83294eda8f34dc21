# Finds the libraries, as the targets deps::NAME.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_program(PROTOC protoc REQUIRED)
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto REQUIRED)

# muster_dependency(NAME MODULES... [STATIC_EXTRA libraries...])
# STATIC_EXTRA names what the modules' pkg-config files forget for a static link.
function(muster_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" STATIC_EXTRA)
  pkg_check_modules(${name} REQUIRED QUIET IMPORTED_TARGET GLOBAL ${arg_UNPARSED_ARGUMENTS})
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  if(MUSTER_STATIC)
    set(libraries ${${name}_STATIC_LIBRARIES} ${arg_STATIC_EXTRA})
    list(REMOVE_DUPLICATES libraries)
    list(TRANSFORM libraries PREPEND -l)
    list(JOIN libraries "," group)
    target_link_libraries(deps::${name} INTERFACE "-Wl,--start-group,${group},--end-group")
  else()
    target_link_libraries(deps::${name} INTERFACE PkgConfig::${name})
  endif()
endfunction()

muster_dependency(absl absl_statusor absl_strings absl_str_format absl_time absl_flat_hash_map
  absl_flat_hash_set absl_node_hash_map absl_btree absl_synchronization absl_cleanup)
muster_dependency(elfutils libdw)
muster_dependency(protobuf protobuf)
muster_dependency(grpc grpc++)
muster_dependency(openssl libcrypto)
muster_dependency(re2 re2)
muster_dependency(sqlite sqlite3)
muster_dependency(yaml yaml-cpp)
muster_dependency(xxhash libxxhash)
muster_dependency(zlib zlib)
muster_dependency(zstd libzstd)

if(MUSTER_STATIC)
  muster_dependency(glog libglog STATIC_EXTRA lzma)
else()
  # Current releases have no pkg-config file.
  find_package(glog REQUIRED)
  add_library(deps::glog ALIAS glog::glog)
endif()

if(MUSTER_STATIC)
  add_link_options(-static -fuse-ld=lld -Wl,--gc-sections,--eh-frame-hdr)
endif()
# Launchers tell builds apart by this id.
add_link_options(-Wl,--build-id=sha1)
