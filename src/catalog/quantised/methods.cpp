#include "catalog/quantised/settings.h"

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "catalog/known_settings.h"

namespace stfs::quantised {
namespace {

using Table = std::span<const KnownSettings>;

// Under any method, these change no stored weight's value.
constexpr auto harmless_settings = std::to_array<KnownSettings>({
    // Who wrote the model.
    {"quant_method quant_library producer provider meta autoround_version transformers_version "
     "_from_model_config name_or_path model_name_or_path model_file_base_name"},
    {"method", "gptq awq fp8 bitsandbytes rtn"},
    // Which layers are quantised. Their own tensors tell that.
    {"modules_to_not_convert modules_to_convert modules_in_block_to_quantize ignored_layers "
     "ignored_modules ignore exclude exclude_modules excluded_modules skip_modules lm_head "
     "block_name_to_quantize to_quant_block_names quant_block_list packed_modules_mapping "
     "skip_vision quant_lm_head"},
    // How the codes were chosen, by GPTQ's writers and by auto-round.
    {"dataset tokenizer batch_size pad_token_id model_seqlen module_name_preceding_first_block "
     "cache_block_outputs damp_percent damp_auto_increment true_sequential static_groups mse "
     "act_group_aware hyb_act use_mse_search calib_iters calib_data duo_scaling"},
    {"iters lr minmax_lr lr_scheduler seqlen nsamples n_samples nblocks n_blocks train_bs amp seed "
     "sampler gradient_accumulate_steps enable_minmax_tuning enable_quanted_input use_quant_input "
     "enable_norm_bias_tuning enable_full_range enable_alg_ext enable_torch_compile "
     "disable_opt_rtn not_use_best_mse dynamic_max_gap low_gpu_mem_usage low_cpu_mem_usage "
     "scale_dtype supported_types"},
    // How a loader is to run the model.
    {"backend dequantize run_compressed use_optimized_inference use_cuda_fp16 use_exllama "
     "disable_exllama disable_exllamav2 exllama_config max_input_length do_fuse fuse_max_seq_len "
     "modules_to_fuse pack_impl use_triton compute_dtype"},
    // How activations and the KV cache are quantised.
    {"activation_scheme activation_scale_ub act_per_tensor act_bits act_data_type act_dynamic "
     "act_group_size act_sym quantize_activations kv_cache_scheme kv_cache_dtype "
     "kv_cache_quant_algo kv_cache_quantized_layers kv_cache_schema_version "
     "kv_cache_deployment_supported static_kv_dtype static_attention_dtype "
     "static_kv_granularity static_attention_granularity attention_input_activations "
     "activation_dtype kv_cache_method"},
});

// GPTQModel writes these under each of its methods. Shapes show what `dynamic` did to a layer.
constexpr auto gptqmodel_settings = std::to_array<KnownSettings>({
    {"bits group_size sym desc_act dynamic"},
    {"pack_dtype", "int32 torch.int32"},
    {"*", "", "dynamic"},
    {"bits group_size sym desc_act mse damp_percent damp_auto_increment static_groups "
     "true_sequential act_group_aware fallback failsafe hessian gptaq",
     "", "dynamic.*"},
    {"pack_dtype", "int32 torch.int32", "dynamic.*"},
    {"data_type", "int", "dynamic.*"},
    // auto-round's name for the same.
    {"extra_config"},
    {"*", "", "extra_config"},
    {"bits group_size sym act_bits act_data_type act_dynamic act_group_size act_sym", "",
     "extra_config.*"},
    {"data_type", "int fp float", "extra_config.*"},
});

constexpr auto gptq_settings = std::to_array<KnownSettings>({
    {"checkpoint_format format", "gptq gptq_v2"},
    {"data_type", "int"},
    {"version", "gptq gemm"},  // Some writers give AWQ's key to both.
    {"zero_point"},
});

constexpr auto awq_settings = std::to_array<KnownSettings>({
    {"w_bit q_group_size zero_point"},
    {"version format checkpoint_format", "gemm"},
    {"data_type", "int"},
});

constexpr auto fp8_settings = std::to_array<KnownSettings>({
    {"weight_block_size scale_fmt weight_per_tensor is_checkpoint_fp8_serialized "
     "mxfp4_block_size"},
    {"fmt format checkpoint_format data_type",
     "fp8 fp e4m3 e5m2 e4m3fn float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz"},
    {"expert_dtype store_dtype", "fp8 fp4 mxfp4"},
    {"weight_scale_method", "tensor row block"},
    {"weight_scale_semantics", "inverse multiplier"},
    // Mistral's params.json.
    {"qformat_weight", "fp8_e4m3"},
    {"qscheme_weight", "tensor block"},
    {"block_size_out block_size_in use_ue8m0_for_qscales qscheme_act qdynamic_act quantize_kv_a"},
});

constexpr auto bitsandbytes_settings = std::to_array<KnownSettings>({
    {"load_in_4bit load_in_8bit _load_in_4bit _load_in_8bit bnb_4bit_compute_dtype "
     "bnb_4bit_quant_storage bnb_4bit_quant_type bnb_4bit_use_double_quant llm_int8_threshold "
     "llm_int8_skip_modules llm_int8_has_fp16_weight llm_int8_enable_fp32_cpu_offload"},
});

// ModelOpt describes its layers in the same way as compressed-tensors.
constexpr auto config_group_settings = std::to_array<KnownSettings>({
    {"config_groups"},
    {"*", "", "config_groups"},
    {"targets weights input_activations output_activations", "", "config_groups.*"},
    {"num_bits symmetric group_size strategy block_structure dynamic scale_dtype zp_dtype observer "
     "observer_kwargs",
     "", "config_groups.*.weights"},
    {"type", "int float", "config_groups.*.weights"},
    {"actorder", "true group dynamic weight static", "config_groups.*.weights"},
});

constexpr std::string_view compressed_formats =
    "dense mixed-precision int-quantized float-quantized naive-quantized mxfp8-quantized "
    "pack-quantized nvfp4-pack-quantized mxfp4-pack-quantized";

constexpr auto compressed_settings = std::to_array<KnownSettings>({
    {"version quantization_status global_compression_ratio sparsity_config"},
    {"format", compressed_formats},
    {"format", compressed_formats, "config_groups.*"},
    {"format", "dense", "sparsity_config"},
    {"global_sparsity sparsity_structure targets ignore registry_requires_subclass", "",
     "sparsity_config"},
});

constexpr std::string_view modelopt_algorithms = "fp8 nvfp4 w4a16_nvfp4 mixed_precision";

constexpr auto modelopt_settings = std::to_array<KnownSettings>({
    {"group_size quantized_layers"},
    {"quant_algo", modelopt_algorithms},
    {"quant_type", "fp8 nvfp4"},  // What diffusers calls the algorithm.
    {"*", "", "quantized_layers"},
    {"quant_algo", modelopt_algorithms, "quantized_layers.*"},
    {"group_size", "", "quantized_layers.*"},
});

constexpr auto mlx_settings = std::to_array<KnownSettings>({
    {"bits group_size mode"},
    {"*"},
    {"bits group_size mode", "", "*"},
});

constexpr auto comfyui_settings = std::to_array<KnownSettings>({{"format_version layers"}});

struct Method {
  std::string_view name;
  std::string_view signs;  // Keys that tell this method in a config that names none.
  Table own;
  Table shared;
};

constexpr auto known_methods = std::to_array<Method>({
    {"modelopt", "quant_algo", modelopt_settings, config_group_settings},
    {"compressed-tensors", "config_groups", compressed_settings, config_group_settings},
    {"bitsandbytes", "load_in_4bit load_in_8bit", bitsandbytes_settings},
    {"gptq", "desc_act damp_percent checkpoint_format", gptq_settings, gptqmodel_settings},
    {"awq", "w_bit zero_point", awq_settings, gptqmodel_settings},
    {"fp8", "qformat_weight weight_block_size", fp8_settings, gptqmodel_settings},
    {"mxfp8", "", fp8_settings},
    {"fbgemm_fp8"},
    {"mxfp4"},
    {"mlx", "mode", mlx_settings},
    {"comfyui", "", comfyui_settings},
});

// mlx-lm writes `true` under the name of a layer that has the model's own settings.
void claim_mlx_layers(Ledger<json::Node>& settings) {
  for (const auto& line : settings.unclaimed()) {
    const bool is_layer = line.name.find('.') != line.name.npos ||
                          is_one_of(line.name, {"lm_head", "head", "output", "embed_tokens", "wte",
                                                "tok_embeddings", "embeddings", "embed_out"});
    if (is_layer && line.item.boolean()) settings.claim(line.name);
  }
}

void refuse_unknown_setting(json::Node object, Table table, std::string_view owner) {
  const std::string unknown = find_unknown_setting(ledger_of(object), table);
  if (!unknown.empty()) fail_damaged("{} has {}, which is not known here", owner, unknown);
}

}  // namespace

std::string method_of(json::Node config, std::string_view implied) {
  const std::string_view named = config["quant_method"].or_else(config["method"]).string();
  if (!named.empty()) return lower_case(named);
  if (!implied.empty()) return std::string(implied);
  for (const Method& method : known_methods) {
    for (const std::string_view key : split(method.signs, ' ')) {
      if (!key.empty() && config[key].exists()) return std::string(method.name);
    }
  }
  return "";
}

std::string find_unknown_in_config(json::Node config, std::string_view method) {
  std::vector<KnownSettings> table(harmless_settings.begin(), harmless_settings.end());
  if (!method.empty()) {
    const auto* known = std::ranges::find(known_methods, method, &Method::name);
    if (known == known_methods.end()) return "the quantisation method " + quote(method);
    for (const Table rows : {known->own, known->shared})
      table.insert(table.end(), rows.begin(), rows.end());
  }
  // These two keys name a layout, though they seem to choose a kernel.
  if (config["is_marlin_format"].boolean() == true) return "the layout 'marlin'";
  if (lower_case(config["backend"].string()) == "llm-awq") return "the layout 'llm-awq'";

  Ledger<json::Node> settings = ledger_of(config);
  if (config["quantization"].is_object()) settings.claim("quantization");  // A config by itself.
  if (method == "mlx") claim_mlx_layers(settings);
  return find_unknown_setting(settings, table);
}

void check_comfyui_layer(json::Node layer) {
  constexpr auto table = std::to_array<KnownSettings>(
      {{"format full_precision_matrix_mult orig_dtype orig_shape num_experts"}});
  refuse_unknown_setting(layer, table, "its entry for ComfyUI");
}

void check_bitsandbytes_state(json::Node state) {
  constexpr auto table = std::to_array<KnownSettings>(
      {{"shape dtype blocksize nested_blocksize nested_dtype nested_offset"},
       {"quant_type", "nf4 fp4"}});
  refuse_unknown_setting(state, table, "its quant_state");
}

}  // namespace stfs::quantised
