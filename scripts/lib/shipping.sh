# What the packages and the GPU bundle share. Source it after common.sh.
# shellcheck shell=bash disable=SC2154

build_for_shipping() {
  need_cuda_headers
  # An option makes it configure again, and so find headers that have just come.
  "$project/scripts/build" --log-level=WARNING >&2
  grep -qx 'STFS_SANITIZE:STRING=' "$build/CMakeCache.txt" || die "$build is built with sanitizers"
  need_packages patchelf binutils
}

# Copies the Python package, with the C library in it, into the folder $1.
stage_python_package() {
  install -Dm644 -t "$1/safetensors_fs" "$build"/python/safetensors_fs/{*.py,py.typed}
  install -s -m755 -t "$1/safetensors_fs" "$build/libsafetensors_fs.so"
}

# The paths of the libraries that the ELF files $@ load, without the C library's own.
libraries_of() {
  LD_LIBRARY_PATH='' ldd "$@" | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u |
    grep -vE '/(libc|libm|libdl|librt|libpthread)\.so'
}

# Copies the licence of the Debian package that has the file $1 into the folder $2.
copy_licence() {
  local owner
  # With a merged /usr, dpkg knows a file by only one of its two paths.
  owner=$(dpkg-query --search "*${1#/usr}") || die "no package has a licence for $1"
  owner=${owner%%:*}
  install -Dm644 "/usr/share/doc/$owner/copyright" "$2/$owner"
}

copy_licence_of_static_library() {
  copy_licence "$(sed -n 's/^OPENSSL_CRYPTO_LIBRARY:[A-Z]*=//p' "$build/CMakeCache.txt")" "$1"
}

# carry_libraries FOLDER LICENCES FILE... copies what the ELF files load into FOLDER. The copies get
# names of their own, so that the rest of a process never takes them for the system's. The C++
# runtime stays behind: every distribution has it, and a GPU driver may need a newer one than ours.
carry_libraries() {
  local folder=$1 licences=$2 library name file renames=()
  for library in $(libraries_of "${@:3}" | grep -vE '/(libstdc\+\+|libgcc_s)\.so'); do
    name=libstfs-${library##*/lib}
    install -Dm644 "$library" "$folder/$name"
    patchelf --set-soname "$name" "$folder/$name"
    renames+=(--replace-needed "${library##*/}" "$name")
    copy_licence "$library" "$licences"
  done
  copy_licence_of_static_library "$licences"
  for file in "${@:3}" "$folder"/*.so*; do patchelf "${renames[@]}" "$file"; done
}

# look_in FILE FOLDER... makes an ELF file find libraries in folders that are relative to its own.
# Unlike RUNPATH, RPATH also holds for the libraries' own needs.
look_in() {
  local path
  # shellcheck disable=SC2016
  printf -v path '$ORIGIN/%s:' "${@:2}"
  patchelf --force-rpath --set-rpath "${path%:}" "$1"
}

# The oldest glibc on which the ELF files $@ run, such as 2.34.
glibc_needed_by() {
  objdump -p "$@" | sed -n 's/.*GLIBC_\([0-9.]*\)$/\1/p' | sort -V | tail -n 1
}
