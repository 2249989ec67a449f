# Links INPUTS, objects and archives, into the object OUTPUT. Only the visible symbols that match a pattern of EXPORTED
# stay global, so no other can clash with an application's, whatever its name.

# Inline functions leave their groups: the final link would otherwise drop ours for the application's of the same name.
execute_process(COMMAND ${COMPILER} -r -nostdlib -fuse-ld=bfd -Wl,--force-group-allocation ${FLAGS} ${INPUTS}
                        -o ${OUTPUT}.all COMMAND_ERROR_IS_FATAL ANY)

# GCC marks inline variables as unique, and objcopy can make those local only by way of weak.
execute_process(COMMAND ${NM} --defined-only --extern-only --portability ${OUTPUT}.all OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n ]+ u " unique "${symbols}")
list(TRANSFORM unique REPLACE "^(.+) u $" "--weaken-symbol=\\1")
execute_process(COMMAND ${OBJCOPY} ${unique} ${OUTPUT}.all COMMAND_ERROR_IS_FATAL ANY)

list(TRANSFORM EXPORTED PREPEND --keep-global-symbol=)
execute_process(COMMAND ${OBJCOPY} --localize-hidden --wildcard ${EXPORTED} ${OUTPUT}.all ${OUTPUT}
                COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE ${OUTPUT}.all)
