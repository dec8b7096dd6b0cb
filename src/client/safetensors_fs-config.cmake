# Found through the link /lib, this folder would make the prefix seem to be / and not /usr.
get_filename_component(_safetensors_fs_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_safetensors_fs_folder}/safetensors_fs-targets.cmake")
unset(_safetensors_fs_folder)
