// What each `--help` says after its list of arguments.
#pragma once

#include "options/table.h"
#include "view/grammar.h"

namespace stfs::help {

inline std::string program() {
  return R"(Examples:
  safetensors-fs ls model/
  safetensors-fs cat model/ 'embed.weight[42].txt'
  safetensors-fs check hf:openai-community/gpt2
  safetensors-fs diff base/ tuned/
  safetensors-fs history run/
  safetensors-fs export old/ new/ -o dtype=bf16

SOURCE is a file, an index, a folder, a URL, hf://ORG/NAME on the Hugging Face
Hub, or hf:ORG/NAME in its local cache.

Options for -o:
)" + options_help(OptionScope::tree) +
         R"(
Exit status: 0 fine, 1 something was found, 2 the command could not do its job.
See safetensors-fs(1).)";
}

inline constexpr const char* ls = R"(Examples:
  safetensors-fs ls model/
  safetensors-fs ls model/ --layers
  safetensors-fs ls model/ -o 'include=*.attn.*'
  safetensors-fs ls pytorch_model.bin --json | jq -r '.[].name')";

inline std::string cat() {
  return R"(Examples:
  safetensors-fs cat model/ 'embed.weight[:3,:4].txt'
  safetensors-fs cat model/ embed.weight.f32.npy > embed.npy
  safetensors-fs cat model/ .reports/stats.txt
  safetensors-fs cat model/ .export/safetensors/model.safetensors > merged.sft

After a tensor's name come steps, then a format. See safetensors-fs-views(7).
)" + grammar_summary();
}

inline constexpr const char* check = R"(Examples:
  safetensors-fs check checkpoint-500/ && echo sound
  safetensors-fs check model/ --layers
  safetensors-fs check model/ --json | jq '.nonfinite[0]'

Exit status: 0 sound, 1 damage, NaN or infinity, 2 could not check.)";

inline constexpr const char* diff = R"(Examples:
  safetensors-fs diff base/ tuned/
  safetensors-fs diff base/ tuned/ --sort relative
  safetensors-fs diff base/ adapter/ --layers      # what would merging change?
  safetensors-fs diff pytorch_model.bin model.safetensors
  safetensors-fs diff f32/ bf16/ -o dtype=bf16     # the same, once rounded?
  safetensors-fs diff model/ model/ -b variant=fp16

Exit status: 0 the same, 1 different, 2 could not compare.)";

inline constexpr const char* history = R"(Examples:
  safetensors-fs history run/
  safetensors-fs history base/ run/checkpoint-500/ final/
  safetensors-fs history run/ --svg > run.svg
  safetensors-fs history run/ --json | jq -r '.frozen[]'

Exit status: 0 fine, 1 NaN, infinity or an unreadable checkpoint, 2 could not
follow the run.)";

inline constexpr const char* export_model = R"(Examples:
  safetensors-fs export old-model/ new-model/
  safetensors-fs export model/ small/ -o dtype=bf16,tied=once,shard=5GB
  safetensors-fs export model/ as-bin/ --format pytorch
  safetensors-fs export base/ merged/ -o lora=adapter/
  safetensors-fs export step-900/ model/ -o like=base/
  safetensors-fs export step-900/ model/ -o shard=5GB --part 0of8

FOLDER appears whole, or not at all. Its OMITTED.txt names whatever it lacks.)";

inline constexpr const char* gpu_check = R"(Examples:
  safetensors-fs gpu-check
  safetensors-fs gpu-check --device 1 --size 4096 --json

Exit status: 0 all is right, 1 a fault was found, 2 could not test.)";

}  // namespace stfs::help
