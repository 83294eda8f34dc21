# How the project's own targets are made. Each is the .cc files of one directory.

# Sets the warnings, and either a unity build or the precompiled header.
function(muster_configure_target target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
    $<$<BOOL:${MUSTER_WERROR}>:-Werror>)
  # g++ 12 sees overlapping copies in std::string where there are none.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>)
  if(MUSTER_UNITY)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
  elseif(target STREQUAL "muster_base")
    target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)
  else()
    target_precompile_headers(${target} REUSE_FROM muster_base)
  endif()
endfunction()

# A directory's subdirectories belong to it, except that those of a top-level directory (".") are
# targets of their own.
function(muster_sources variable directory)
  set(glob GLOB_RECURSE)
  if(directory STREQUAL ".")
    set(glob GLOB)
  endif()
  file(${glob} sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${directory}/*.cc)
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# muster_library(NAME DIRECTORY DEPENDENCIES...) makes muster_NAME.
function(muster_library name directory)
  muster_sources(sources ${directory})
  add_library(muster_${name} STATIC ${sources})
  target_link_libraries(muster_${name} PUBLIC ${ARGN})
  muster_configure_target(muster_${name})
endfunction()

# muster_program(NAME DIRECTORY DEPENDENCIES...) makes the executable NAME.
function(muster_program name directory)
  muster_sources(sources ${directory})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  muster_configure_target(${name})
endfunction()

# muster_messages(NAME ROOT FILES...) makes muster_NAME from .proto files, which
# are named and included relative to ROOT.
function(muster_messages name root)
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  add_library(muster_${name} STATIC)
  foreach(file ${ARGN})
    string(REGEX REPLACE "\\.proto$" ".pb" stem ${generated}/${file})
    add_custom_command(OUTPUT ${stem}.cc ${stem}.h DEPENDS ${root}/${file}
      COMMAND ${PROTOC} -I${PROJECT_SOURCE_DIR}/proto -I${root} --cpp_out=${generated} ${file})
    target_sources(muster_${name} PRIVATE ${stem}.cc)
  endforeach()
  target_include_directories(muster_${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
  target_link_libraries(muster_${name} PUBLIC deps::protobuf)
endfunction()
