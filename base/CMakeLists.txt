muster_library(base . deps::absl deps::glog Threads::Threads)
target_include_directories(muster_base PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
