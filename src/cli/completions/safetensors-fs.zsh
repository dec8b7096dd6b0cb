#compdef safetensors-fs mount.safetensors
# Completes safetensors-fs and mount.safetensors, and the names of tensors after `cat SOURCE`.

_safetensors_fs_options() {
  local -a options=(
    '*include[keep only these tensors]:glob: '
    '*exclude[leave out these tensors]:glob: '
    'strip[drop a prefix from names]:prefix: '
    'layout[whether dots in names make folders]:layout:(flat nested)'
    'variant[prefer *.NAME.* weights]:variant: '
    'dtype[show floating-point tensors as this]:dtype:(f16 bf16 f32 f64)'
    '*rename[rename tensors]:FROM\:TO: '
    '*view[show tensors as a view]:GLOB\:STEPS: '
    '*define[split, join or stack tensors]:NAME=PARTS: '
    'like[take the names, dtypes and config of a base]:model:_files'
    '*fill[take missing tensors from that base]:glob: '
    '*layers[keep, drop or reorder layers]:index: '
    '*set[set some values]:NAME[INDEX]=NUMBER: '
    '*average[show the mean with another model]:model:_files'
    '*lora[merge a LoRA adapter]:adapter:_files'
    '*add[add another model, times a factor]:model:_files'
    '*patch[replace or add tensors]:patch:_files'
    'cache_dir[where remote blocks are kept]:folder:_files -/'
    'cache_size[their bound]:size, such as 10GiB: '
    'shard[cut exports into shards]:size such as 5GB, or source: '
    'tied[how exports hold a tensor that has several names]:how:(copies once)'
    '*metadata[set or remove a key of the exports]:key and value: '
    'force[export a model that is incomplete, inconsistent or damaged]'
    'dequantize[show quantised weights as their real values]'
    'nodequantize[keep quantised weights as stored, even in check, diff and history]'
    'partial[use what is intact in a damaged checkpoint]'
    'io[how sources are read]:method:(auto mmap pread)'
  )
  [[ $service == mount.safetensors ]] && options+=(
    "direct_io[skip the mount's page cache]"
    'cache[who gets the page cache]:who:(auto always never)'
    'gpu[refuse the GPU ioctls]:setting:(off)'
    'gpu_timeout[end a stuck GPU worker after]:seconds:'
    'gpu_idle[end an idle GPU worker after]:seconds:'
    'allow_other[let other users in]'
    'auto_unmount[unmount if the daemon dies]'
    "uid[the mount's owner]:user number: "
    "gid[the mount's group]:group number: "
    'umask[permissions to take away]:octal mask: '
    'debug[log every request]'
  )
  _values -s , option $options
}

# A view may follow a name, so no space does.
_safetensors_fs_paths() {
  local source=${(Q)${line[1]/#\~\//$HOME/}} start=${(Q)PREFIX} list
  local -a options paths expl
  for list in ${(0)opt_args[-o]}; do options+=(-o ${(Q)list}); done
  paths=(${(f)"$($program complete $options -- $source "$start" 2>/dev/null)"})
  _wanted tensors expl tensor compadd -S '' -a paths
}

_safetensors_fs_sources() {
  [[ $PREFIX == hf:* ]] || { _files; return }
  local lister=$program
  [[ $service == mount.safetensors ]] && lister=safetensors-fs
  local -a expl models=(${(f)"$($lister list-cached 2>/dev/null)"})
  _wanted models expl 'cached model' compadd -a models
}

_safetensors_fs_command() {
  local help='(- *)--help[show examples]' json='--json[print JSON]' layers='--layers[by layers]'
  local options='*-o+[options, as for a mount]: :_safetensors_fs_options'
  case $words[1] in
    ls | check) _arguments -S $help $json $layers $options ':source:_safetensors_fs_sources' ;;
    cat) _arguments -0 -S $help $options ':source:_safetensors_fs_sources' '*: :_safetensors_fs_paths' ;;
    diff)
      _arguments -S $help $json $layers $options '--sort=[the order]:order:(name relative)' \
        ':model A:_safetensors_fs_sources' ':model B:_safetensors_fs_sources' \
        '*-a+[options for A alone]: :_safetensors_fs_options' \
        '*-b+[options for B alone]: :_safetensors_fs_options'
      ;;
    history) _arguments -S $help $json $options '--svg[write a figure]' '*:run:_safetensors_fs_sources' ;;
    export)
      _arguments -S $help $options '--format=[what to write]:format:(safetensors pytorch)' \
        '--part=[be job K of N]:KofN:' \
        ':source:_safetensors_fs_sources' ':new folder:_directories'
      ;;
    gpu-check)
      _arguments $help $json '--device=[which GPU]:ordinal: ' '--size=[how much to time]:MiB: ' \
        '--no-mount[do without FUSE]'
      ;;
  esac
}

local program=${(Q)${words[1]/#\~\//$HOME/}}
local -a about=('(- *)--help[show help]' '(- *)--version[show the version]')
if [[ $service == mount.safetensors ]]; then
  _arguments -s -S $about '*-o+[mount options]: :_safetensors_fs_options' \
    '-f[check everything, mount nothing]' '-s[ignore unknown options]' \
    "-v[print the model's size]" '--foreground[stay attached]' \
    ':source:_safetensors_fs_sources' ':mountpoint:_directories'
else
  _arguments $about '*:: :_safetensors_fs_command' ':command:((
    ls\:"list the tensors"
    cat\:"write out tensors, views or exports"
    check\:"look for damage, NaN and infinity"
    diff\:"compare two models"
    history\:"follow a training run"
    export\:"write the model to a new folder"
    gpu-check\:"test and time the GPU path"))'
fi
