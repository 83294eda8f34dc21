# What `cmake --install` and CPack deliver: the program (component `runtime`), and
# the C++ library as the package muster::client (component `dev`).
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# muster_install_output(DIRECTORY NAME ARGUMENTS...) installs what `muster ARGUMENTS` prints.
add_custom_target(muster_manuals ALL)
function(muster_install_output directory name)
  set(file ${PROJECT_BINARY_DIR}/share/${directory}/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${directory})
  add_custom_command(OUTPUT ${file} DEPENDS muster COMMAND muster ${ARGN} > ${file})
  target_sources(muster_manuals PRIVATE ${file})
  install(FILES ${file} DESTINATION ${CMAKE_INSTALL_DATADIR}/${directory} COMPONENT runtime)
endfunction()

install(TARGETS muster COMPONENT runtime)
muster_install_output(man/man1 muster.1 manual man)
muster_install_output(bash-completion/completions muster completion bash)
muster_install_output(fish/vendor_completions.d muster.fish completion fish)
# Debian's zsh looks in the first under /usr/local, and in the second under /usr.
muster_install_output(zsh/site-functions _muster completion zsh)
muster_install_output(zsh/vendor-completions _muster completion zsh)
install(FILES LICENSE NOTICE TYPE DOC COMPONENT runtime)
install(DIRECTORY docs/ deploy/kubernetes deploy/prometheus deploy/slurm deploy/systemd
  TYPE DOC COMPONENT runtime USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(DIRECTORY proto/muster DESTINATION ${CMAKE_INSTALL_DATADIR}/muster/proto COMPONENT runtime)

# The terms of the libraries that NOTICE lists, as Debian records them.
foreach(package libabsl-dev libc-ares-dev libc6-dev libgflags-dev libgoogle-glog-dev
    libgrpc-dev liblzma-dev libprotobuf-dev libre2-dev libsqlite3-dev libssl-dev libunwind-dev
    libbz2-dev libdw-dev libelf-dev libxxhash-dev libyaml-cpp-dev libzstd-dev zlib1g-dev
    libevent-dev node-chart.js node-react)
  install(FILES /usr/share/doc/${package}/copyright RENAME ${package} OPTIONAL
    DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses COMPONENT runtime)
endforeach()

set(muster_include_dir ${CMAKE_INSTALL_INCLUDEDIR}/muster)
set(muster_library_dir ${CMAKE_INSTALL_LIBDIR}/muster)
set(muster_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/muster)
install(TARGETS muster_client muster_proto muster_messages muster_base
  DESTINATION ${muster_library_dir} COMPONENT dev)
install(FILES client/client.h client/connection.h
  DESTINATION ${muster_include_dir}/client COMPONENT dev)
install(FILES proto/limits.h proto/methods.h proto/tasks.h proto/ticket.h
  DESTINATION ${muster_include_dir}/proto COMPONENT dev)
install(DIRECTORY ${PROJECT_BINARY_DIR}/generated/muster
  DESTINATION ${muster_include_dir} COMPONENT dev FILES_MATCHING PATTERN *.pb.h)
configure_package_config_file(cmake/muster-config.cmake.in muster-config.cmake
  INSTALL_DESTINATION ${muster_package_dir} PATH_VARS muster_include_dir muster_library_dir)
# A program that asks for an earlier release gets this one, which keeps that release's interface.
write_basic_package_version_file(muster-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/muster-config.cmake
  ${PROJECT_BINARY_DIR}/muster-config-version.cmake DESTINATION ${muster_package_dir} COMPONENT dev)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The Muster authors")
set(CPACK_PACKAGE_FILE_NAME muster-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME muster)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION science)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS openssh-client)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The muster command, in one static binary.")
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS "libabsl-dev, libc-ares-dev, libgoogle-glog-dev, \
libgrpc++-dev, libprotobuf-dev, libre2-dev, libssl-dev, pkg-config, zlib1g-dev")
set(CPACK_DEBIAN_DEV_DESCRIPTION "The C++ client library, as the CMake package muster::client.")
include(CPack)
