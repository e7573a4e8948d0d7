# The hooks work only if the program itself needs libweft, which puts that before libc. --as-needed
# would drop it from a program that uses Weft only through a shared library.
function(weft_keep_hooks)
  get_target_property(type weft::weft TYPE)
  if(type STREQUAL "SHARED_LIBRARY")
    set_target_properties(weft::weft PROPERTIES INTERFACE_LINK_OPTIONS
      "SHELL:-Wl,--push-state,--no-as-needed \"$<TARGET_FILE:weft::weft>\" -Wl,--pop-state")
  endif()
endfunction()
