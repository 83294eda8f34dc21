# muster_page(NAME DIRECTORY) makes muster_NAME, which holds the web page whose sources are in
# DIRECTORY as the strings kPageScript and kPageStyles. Debian's esbuild and libraries do that, so a
# build needs neither npm nor the network.

# As a script, this file writes those strings from the files in BUNDLE.
if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${BUNDLE}/main.js script)
  file(READ ${BUNDLE}/style.css styles)
  file(WRITE ${BUNDLE}/bundle.cc "namespace muster {
extern const char kPageScript[] = R\"bundle(${script})bundle\";
extern const char kPageStyles[] = R\"bundle(${styles})bundle\";
}
")
  return()
endif()

find_program(ESBUILD esbuild REQUIRED)
find_path(MUSTER_NODE_MODULES react-dom/package.json PATHS /usr/share/nodejs REQUIRED
  DOC "The directory that holds react, react-dom and chart.js")

function(muster_page name directory)
  set(sources ${CMAKE_CURRENT_SOURCE_DIR}/${directory})
  set(bundle ${PROJECT_BINARY_DIR}/generated/${name})
  file(GLOB files CONFIGURE_DEPENDS ${sources}/*)
  add_custom_command(OUTPUT ${bundle}/bundle.cc DEPENDS ${files} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E env NODE_PATH=${MUSTER_NODE_MODULES}
      ${ESBUILD} ${sources}/main.tsx ${sources}/style.css --outdir=${bundle} --bundle --minify
      --target=es2021 --legal-comments=eof --log-level=warning
    COMMAND ${CMAKE_COMMAND} -DBUNDLE=${bundle} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE})
  add_library(muster_${name} STATIC ${bundle}/bundle.cc)
endfunction()
