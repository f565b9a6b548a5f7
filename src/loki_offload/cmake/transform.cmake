# loki_transform(COMMAND convert OUTPUT <file>... DEPENDS <file>...
#   [MODE <mode>] [CONFIG <file>] [FRONTEND fp] [BUILDDIR <folder>] [CPP] [MULTIPIPELINE] [JOBS <n>]
#   [SOURCES <path>...] [HEADERS <file>...] [INCLUDES <folder>...] [DEFINITIONS <macro>...])
function(loki_transform)
  cmake_parse_arguments(arg "CPP;MULTIPIPELINE" "COMMAND;MODE;FRONTEND;CONFIG;BUILDDIR;JOBS"
    "OUTPUT;DEPENDS;SOURCES;HEADERS;INCLUDES;DEFINITIONS;OMNI_INCLUDE;XMOD" ${ARGN})
  _loki_offload_check(loki_transform COMMAND OUTPUT CONFIG)
  _loki_offload_convert(unused)
endfunction()

# Adds the custom command. `result` is a target that runs it, so that two users of its outputs never do so at once.
function(_loki_offload_convert result)
  _loki_offload_options(options)
  set(outputs "")
  foreach(output IN LISTS arg_OUTPUT)
    cmake_path(ABSOLUTE_PATH output BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" NORMALIZE)
    list(APPEND outputs "${output}")
  endforeach()
  _loki_offload_stem(stem ${outputs})

  set(extras "")
  if(NOT arg_JOBS)
    set(arg_JOBS "${LOKI_OFFLOAD_JOBS}")
  endif()
  if(arg_JOBS)
    list(APPEND options "--jobs=${arg_JOBS}")
    if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.28)
      list(APPEND extras JOB_SERVER_AWARE TRUE)
    endif()
  endif()

  # An output that would not change is left untouched. Ninja allows for that; Make would run the command for ever.
  if(CMAKE_GENERATOR MATCHES "Ninja")
    set(targets "${outputs}")
    set(byproducts "")
  else()
    set(targets "${stem}.stamp")
    list(APPEND extras COMMAND "${CMAKE_COMMAND}" "-DSTAMP=${targets}" -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/stamp.cmake")
    # CMake makes whatever uses a target's byproducts wait for that target.
    set(byproducts COMMAND "${CMAKE_COMMAND}" -E true BYPRODUCTS ${outputs})
  endif()
  cmake_path(GET stem FILENAME name)
  set(${result} loki-convert-${name} PARENT_SCOPE)

  _loki_offload_first_use(first "${stem}" "${options}" ${outputs})
  if(first)
    list(GET targets 0 target)
    add_custom_command(
      OUTPUT ${targets}
      COMMAND "${LOKI_OFFLOAD_EXECUTABLE}" ${arg_COMMAND} ${options} "--depfile=${stem}.d" "--depfile-target=${target}"
      ${extras}
      DEPENDS ${arg_DEPENDS} "${LOKI_OFFLOAD_EXECUTABLE}"
      DEPFILE "${stem}.d"
      COMMENT "loki-transform ${arg_COMMAND} ${arg_MODE}"
      VERBATIM)
    add_custom_target(loki-convert-${name} DEPENDS ${targets} ${byproducts})
  endif()
endfunction()

# loki_transform_plan(PLAN <file> {SOURCEDIR <folder> | NO_SOURCEDIR} [CALLGRAPH <file>] ...)
# writes the plan at once. It also takes those arguments of loki_transform that say what to transform.
function(loki_transform_plan)
  cmake_parse_arguments(arg "NO_SOURCEDIR;CPP;MULTIPIPELINE" "MODE;FRONTEND;CONFIG;BUILDDIR;SOURCEDIR;CALLGRAPH;PLAN"
    "SOURCES;HEADERS;INCLUDES;DEFINITIONS" ${ARGN})
  _loki_offload_check(loki_transform_plan PLAN CONFIG)
  if(NOT arg_NO_SOURCEDIR)
    _loki_offload_check(loki_transform_plan SOURCEDIR)
  endif()
  _loki_offload_plan(unused)
endfunction()

# `result` is the absolute path of the plan.
function(_loki_offload_plan result)
  cmake_path(ABSOLUTE_PATH arg_PLAN BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" NORMALIZE OUTPUT_VARIABLE plan)
  set(${result} "${plan}" PARENT_SCOPE)
  _loki_offload_options(options)
  _loki_offload_stem(stem "${plan}")
  set(command "${LOKI_OFFLOAD_EXECUTABLE}" plan ${options} "--plan-file=${plan}" "--depfile=${stem}.d")
  if(NOT arg_NO_SOURCEDIR)
    list(APPEND command "--root=${arg_SOURCEDIR}")
  endif()
  set(graph "")
  if(arg_CALLGRAPH)
    set(graph "--callgraph=${arg_CALLGRAPH}")
  endif()
  execute_process(COMMAND ${command} ${graph} WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "loki-transform could not make the plan ${plan} (${status})")
  endif()

  # The depfile has its target on the first line, and then a path a line.
  file(READ "${stem}.d" inputs)
  string(REPLACE " \\\n  " ";" inputs "${inputs}")
  string(REGEX REPLACE "\\\\([ #:])" "\\1" inputs "${inputs}")
  string(REPLACE "$$" "$" inputs "${inputs}")
  string(STRIP "${inputs}" inputs)
  list(POP_FRONT inputs)

  # Ninja brings the plan up to date before all else, and configures again only if it has changed.
  # Make cannot, so there every edit in the call tree configures again.
  get_property(taken GLOBAL PROPERTY "loki_offload plan ${plan}")
  if(CMAKE_GENERATOR STREQUAL "Ninja" AND NOT taken AND NOT CMAKE_SCRIPT_MODE_FILE)
    set_property(GLOBAL PROPERTY "loki_offload plan ${plan}" "${command}")
    # Ninja dates an unchanged plan by the inputs that it knew beforehand. Without this one, the next build plans again.
    file(TOUCH "${stem}.configured")
    add_custom_command(OUTPUT "${plan}" COMMAND ${command} --log-level=error DEPENDS "${stem}.configured" DEPFILE "${stem}.d"
      COMMENT "loki-transform plan ${arg_MODE}" VERBATIM)
    cmake_path(GET stem FILENAME name)
    add_custom_target(loki-plan-${name} DEPENDS "${plan}")
    set(inputs "${plan}")
  elseif(taken STREQUAL command)
    return()
  elseif(taken)
    message(FATAL_ERROR "two different plans are written to ${plan}: give each call its own PLAN")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs})
endfunction()
