# A script that has NINJA build FILE in FOLDER. The parent's build may ask for several libraries at
# once, and only one Ninja may work in a folder.
file(LOCK "${FOLDER}" DIRECTORY)
execute_process(COMMAND "${NINJA}" -C "${FOLDER}" "${FILE}" COMMAND_ERROR_IS_FATAL ANY)
