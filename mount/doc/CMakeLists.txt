install(FILES CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

# Makes each NAME.SECTION.md here into a man page.
find_program(LOWDOWN lowdown)
if(NOT LOWDOWN)
  message(WARNING "lowdown was not found, so no man pages will be built or installed")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.[1-8].md)
set(pages "")
foreach(source ${sources})
  cmake_path(GET source STEM LAST_ONLY page)
  cmake_path(GET page STEM LAST_ONLY name)
  string(REGEX MATCH ".$" section ${page})
  string(TOUPPER ${name} title)
  add_custom_command(
    OUTPUT ${page}
    # Flags and names are to come out as they are typed.
    COMMAND ${LOWDOWN} -s -t man --out-no-smarty --parse-no-autolink --parse-no-intraemph
            --parse-no-metadata --parse-no-super --nroff-nolinks
            -M title=${title} -M section=${section} -M "source=${PROJECT_NAME} ${PROJECT_VERSION}"
            -o ${page} ${source}
    COMMAND sed -i -f ${CMAKE_CURRENT_SOURCE_DIR}/adjust.sed ${page}
    DEPENDS ${source} adjust.sed
    VERBATIM)
  list(APPEND pages ${page})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page}
          DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()
add_custom_target(man-pages ALL DEPENDS ${pages})
