cmake_minimum_required(VERSION 3.20.6...3.22.6 FATAL_ERROR)

project(USQualityGuidance)

# The three addresses stay empty until the project is published. The Extensions Index needs them.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_CATEGORY "Ultrasound")
set(EXTENSION_CONTRIBUTORS "USQualityGuidance contributors")
set(EXTENSION_DESCRIPTION "Fetal ultrasound clip quality and probe guidance, for research.")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# The library and its resources are built from here. Reached as "../" from the module's folder, they would build
# and then be missing from the install.
file(GLOB_RECURSE LIBRARY_SCRIPTS CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "USQualityGuidanceLib/*.py")
file(GLOB_RECURSE LIBRARY_RESOURCES CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "Resources/*")
slicerMacroBuildScriptedModule(
  NAME USQualityGuidanceLib
  SCRIPTS ${LIBRARY_SCRIPTS}
  RESOURCES ${LIBRARY_RESOURCES}
  )

add_subdirectory(USQualityGuidance)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
