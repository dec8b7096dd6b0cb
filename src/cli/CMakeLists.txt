stfs_library(cli stfs_options SUBFOLDERS commands diff layers terminal)
stfs_program(safetensors-fs main.cpp stfs_cli stfs_gpu_check CLI11::CLI11)

install(TARGETS safetensors-fs)

# bash looks for a file with the command's name.
set(bash_completions ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
file(CREATE_LINK safetensors-fs ${CMAKE_CURRENT_BINARY_DIR}/mount.safetensors SYMBOLIC)
install(FILES completions/safetensors-fs.bash DESTINATION ${bash_completions} RENAME safetensors-fs)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mount.safetensors DESTINATION ${bash_completions})
install(FILES completions/safetensors-fs.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions
        RENAME _safetensors-fs)
