cmake_minimum_required(VERSION 3.22)
project(scheduler LANGUAGES CXX)

find_package(muster 0.2 REQUIRED)
add_executable(scheduler scheduler.cc)
target_link_libraries(scheduler PRIVATE muster::client)
