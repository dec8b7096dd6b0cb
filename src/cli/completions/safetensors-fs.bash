# Completes safetensors-fs and mount.safetensors, and the names of tensors after `cat SOURCE`.
# shellcheck shell=bash

# Sets $text to what a word means, and $quote to the quote that it leaves open. Nothing is run.
_safetensors_fs_unquote() {
  local word=$1 i c
  text='' quote=''
  # shellcheck disable=SC2088
  [[ $word == '~/'* ]] && text=$HOME word=${word:1}
  for ((i = 0; i < ${#word}; i++)); do
    c=${word:i:1}
    if [[ $c == "$quote" ]]; then
      quote=''
    elif [[ -z $quote && $c == [\'\"] ]]; then
      quote=$c
    elif [[ $c == \\ && $quote != \' ]]; then
      ((++i))
      text+=${word:i:1}
    else
      text+=$c
    fi
  done
}

# Sets $words to the line up to the cursor, and $quote. Readline also splits words at = : and @.
_safetensors_fs_read_line() {
  local rest=${COMP_LINE:0:COMP_POINT} raw=() piece text
  for piece in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    [[ ${#raw[@]} -eq 0 || $rest == [[:space:]]* ]] && raw+=('')
    rest=${rest#"${rest%%[![:space:]]*}"}
    raw[-1]+=${rest:0:${#piece}}
    rest=${rest:${#piece}}
  done
  for piece in "${raw[@]}"; do
    _safetensors_fs_unquote "$piece"
    words+=("$text")
  done
}

# Adds $1 to the reply, escaped for the open $quote. Readline's own quoting lets $(...) through.
_safetensors_fs_reply() {
  local rest=$1 escaped='' special=$'][ !"#$&\'()*;<>?\\`{|}~'
  [[ $quote == \" ]] && special='!"$\`'
  [[ $quote == \' ]] && special=\'
  while [[ $rest == *["$special"]* ]]; do
    local plain=${rest%%["$special"]*}
    escaped+=$plain$quote\\${rest:${#plain}:1}$quote
    rest=${rest:${#plain}+1}
  done
  COMPREPLY+=("$escaped$rest")
}

# Offers those lines of standard input that start with $current. Readline replaces only $typed.
_safetensors_fs_offer() {
  local candidate text quote=$quote
  _safetensors_fs_unquote "$quote$typed"
  local kept=$((${#current} - ${#text}))
  while IFS= read -r candidate; do
    [[ $candidate == "$current"* ]] && _safetensors_fs_reply "${candidate:kept}"
  done
}

_safetensors_fs_offer_words() {
  _safetensors_fs_offer < <(printf '%s\n' "$@")
}

_safetensors_fs_offer_options() {
  local before=${current%"${current##*,}"}
  local options=(dequantize include= exclude= strip= rename= view= patch=
    average= lora= add= define= like= fill= layers= set=
    variant= partial 'layout='{flat,nested}
    'dtype='{f16,bf16,f32,f64} 'io='{auto,mmap,pread} shard= shard=source tied=once tied=copies metadata=
    nodequantize force cache_dir= cache_size= "$@")
  local option=${current##*,} path
  if [[ $option =~ ^(like|lora|average|add|patch|cache_dir)= ]]; then
    before+=${option%%=*}= options=()
    while IFS= read -r path; do
      [[ -d $path ]] && path+=/
      options+=("$path")
    done < <(compgen -f -- "${option#*=}")
  fi
  _safetensors_fs_offer_words "${options[@]/#/"$before"}"
  compopt -o nospace
}

# A view may follow a name, so no space does.
_safetensors_fs_offer_paths() {
  _safetensors_fs_offer < <("${words[0]}" complete "$@" "$current" 2>/dev/null)
  compopt -o nospace
}

_safetensors_fs_offer_sources() {
  if [[ $current == hf:* ]]; then
    _safetensors_fs_offer < <("$1" list-cached 2>/dev/null)
  else
    compopt -o default
  fi
}

_safetensors_fs() {
  local typed=$2 quote words=() operands=() options=() i
  _safetensors_fs_read_line
  local current=${words[-1]} previous=${words[-2]} command=${words[1]}
  for ((i = 2; i < ${#words[@]} - 1; i++)); do
    case ${words[i]} in
      -[oab]) options+=(-o "${words[++i]}") ;;
      -o*) options+=("${words[i]}") ;;
      -*) ;;
      *) operands+=("${words[i]}") ;;
    esac
  done

  if ((${#words[@]} == 2)); then
    _safetensors_fs_offer_words ls cat check diff history export gpu-check --help --version
  elif [[ $previous == -[oab] ]]; then
    _safetensors_fs_offer_options
  elif [[ $previous == --format ]]; then
    _safetensors_fs_offer_words safetensors pytorch
  elif [[ $previous == --sort ]]; then
    _safetensors_fs_offer_words name relative
  elif [[ $previous == --part ]]; then
    return
  elif [[ $current == -* ]]; then
    case $command in
      ls | check) _safetensors_fs_offer_words -o --json --layers --help ;;
      cat) _safetensors_fs_offer_words -o --help ;;
      export) _safetensors_fs_offer_words -o --format --part --help ;;
      diff) _safetensors_fs_offer_words -o -a -b --json --layers --sort --help ;;
      history) _safetensors_fs_offer_words -o --json --svg --help ;;
      gpu-check) _safetensors_fs_offer_words --json --device --size --no-mount --help ;;
    esac
  elif [[ $command == cat && ${#operands[@]} -gt 0 ]]; then
    _safetensors_fs_offer_paths "${options[@]}" -- "${operands[0]}"
  elif [[ $command != gpu-check ]]; then
    _safetensors_fs_offer_sources "${words[0]}"
  fi
}

_mount_safetensors() {
  local typed=$2 quote words=()
  _safetensors_fs_read_line
  local current=${words[-1]}
  if [[ ${words[-2]} == -o ]]; then
    _safetensors_fs_offer_options direct_io cache=auto cache=always cache=never gpu=off \
      gpu_timeout= gpu_idle= allow_other auto_unmount uid= gid= umask= debug
  elif [[ $current == -* ]]; then
    _safetensors_fs_offer_words -o -f -s -v --foreground --help --version
  else
    _safetensors_fs_offer_sources safetensors-fs
  fi
}

complete -F _safetensors_fs safetensors-fs
complete -F _mount_safetensors mount.safetensors
