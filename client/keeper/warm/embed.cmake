# Packs python/ into a zip file, and writes its bytes as a list of numbers for warm_start.cc.
# Under the name site-packages, its frames do not pass for the user's own in `muster stacks`.
set(warm_source ${CMAKE_CURRENT_LIST_DIR}/python)
set(warm_build ${CMAKE_CURRENT_BINARY_DIR}/warm)
file(GLOB_RECURSE warm_files CONFIGURE_DEPENDS RELATIVE ${warm_source} ${warm_source}/*.py)
foreach(file ${warm_files})
  configure_file(${warm_source}/${file} ${warm_build}/site-packages/${file} COPYONLY)
endforeach()
list(TRANSFORM warm_files PREPEND site-packages/)
execute_process(WORKING_DIRECTORY ${warm_build} COMMAND_ERROR_IS_FATAL ANY
  COMMAND ${CMAKE_COMMAND} -E tar cf code.zip --format=zip --mtime=2020-01-01 ${warm_files})
file(READ ${warm_build}/code.zip warm_bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," warm_bytes ${warm_bytes})
file(CONFIGURE OUTPUT ${warm_build}/warm_python_code.inc CONTENT "${warm_bytes}\n")
target_include_directories(muster_keeper PRIVATE ${warm_build})
