# Writes the man page from saliconc's own help, so that the two cannot drift apart.
#
#   cmake -DSALICONC=PROGRAM -DVERSION=1.2.3 -DOUTPUT=FILE -P Manual.cmake
function(help_of variable)
  execute_process(COMMAND ${SALICONC} ${ARGN} --help OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "${SALICONC}" saliconc text "${text}")
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

help_of(overview)
string(REGEX REPLACE ".*\n(Subcommands|SUBCOMMANDS):" "" overview "${overview}")
string(REGEX MATCHALL "\n  [a-z]+" commands "${overview}")
foreach(command IN LISTS commands)
  string(STRIP "${command}" command)
  help_of(text ${command})
  string(REPLACE "\\" "\\e" text "${text}")
  string(REPLACE "-" "\\-" text "${text}")
  string(REPLACE "'" "\\(aq" text "${text}")
  # A flag stands on a line of its own, and its help is filled below it.
  string(REGEX REPLACE "\n   +([^ ])" "\n\\1" text "${text}")
  string(REGEX REPLACE "\n  ([^ \n]+( [^ \n]+)*) *" "\n.TP\n.B \\1\n" text "${text}")
  string(REGEX REPLACE "\n(Usage:|[A-Za-z]+:\n)" "\n.PP\n\\1" text "${text}")
  string(REGEX REPLACE "\n\n+" "\n" text "${text}")
  string(APPEND COMMANDS ".SS saliconc ${command}\n${text}")
endforeach()
string(STRIP "${COMMANDS}" COMMANDS)
configure_file(${CMAKE_CURRENT_LIST_DIR}/saliconc.1.in ${OUTPUT} @ONLY)
file(TOUCH ${OUTPUT})
