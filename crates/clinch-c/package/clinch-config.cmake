# The CMake package of clinch: find_package(clinch), then link clinch::clinch, or clinch::static.
# Paths are relative to this file, so the prefix can be moved.

if(TARGET clinch::clinch)
  return()
endif()
get_filename_component(_clinch_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(clinch::clinch SHARED IMPORTED)
add_library(clinch::static STATIC IMPORTED)
set_target_properties(clinch::clinch clinch::static PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_clinch_prefix}/include")
set_target_properties(clinch::static PROPERTIES
  IMPORTED_LOCATION "${_clinch_prefix}/lib/libclinch.a"
  INTERFACE_LINK_LIBRARIES "@SYSTEM_LIBRARIES_LIST@")
set_target_properties(clinch::clinch PROPERTIES IMPORTED_LOCATION "${_clinch_prefix}/@SHARED@")
if(WIN32)
  set_target_properties(clinch::clinch PROPERTIES IMPORTED_IMPLIB "${_clinch_prefix}/lib/libclinch.dll.a")
endif()
unset(_clinch_prefix)
