slicerMacroBuildScriptedModule(
  NAME USQualityGuidance
  SCRIPTS USQualityGuidance.py
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT USQualityGuidance.py)
endif()
