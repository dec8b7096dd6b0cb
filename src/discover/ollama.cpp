#include "discover/ollama.h"

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "io/config.h"

namespace stfs {
namespace {

constexpr int depth_of_manifests = 4;  // Host, namespace, name and tag.

// Relative to the store; empty unless the file is a manifest that names weights.
std::string blob_named_by(const Source& file) try {
  if (file.size() > MiB) return "";
  const json::Document manifest = read_config(file);
  for (const json::Node layer : manifest.top()["layers"].items()) {
    if (layer["mediaType"].string() != "application/vnd.ollama.image.model") continue;
    const std::string_view hash = after_last(':', layer["digest"].string());
    if (is_hex(hash)) return fmt::format("blobs/sha256-{}", hash);
  }
  return "";
} catch (const Damage&) {
  return "";
}

// Empty if `path` lies in no store.
std::filesystem::path store_around(std::filesystem::path path) {
  std::error_code error;
  for (path /= "models"; path.has_relative_path(); path = path.parent_path()) {
    if (is_directory(path / "manifests", error) && is_directory(path / "blobs", error)) return path;
  }
  return {};
}

void list_ollama_models(const Folder& folder, int depth, const std::filesystem::path& store,
                        std::vector<std::string>& models) {
  std::vector<Folder::Item> items = folder.list(SIZE_MAX);
  std::ranges::sort(items, natural_less, &Folder::Item::name);
  for (const Folder::Item& item : items) {
    if (item.kind == Folder::Kind::folder && depth > 1)
      list_ollama_models(*folder.subfolder(item.name), depth - 1, store, models);
    if (item.kind != Folder::Kind::file) continue;
    if (const std::string blob = blob_named_by(*folder.open(item.name)); !blob.empty()) {
      models.push_back(fmt::format("{} for {}:{}", (store / blob).string(),
                                   after_last('/', folder.path()), item.name));
    }
  }
}

}  // namespace

void refuse_ollama_manifest(const Source& file) {
  const std::string blob = blob_named_by(file);
  if (blob.empty()) return;
  const std::filesystem::path store = file.is_remote() ? "" : store_around(file.path());
  fail(EINVAL, "{} is one of Ollama's manifests, which only names the weights; use {}{}",
       file.path(), (store / blob).string(), store.empty() ? " in Ollama's store" : "");
}

void refuse_ollama_store(const Folder& folder, const ReadOptions& options) {
  const std::filesystem::path store = folder.is_remote() ? "" : store_around(folder.path());
  if (store.empty()) return;
  const bool is_among_manifests = folder.path().starts_with((store / "manifests").native());
  std::vector<std::string> models;
  list_ollama_models(
      *locate(is_among_manifests ? folder.path() : (store / "manifests").string(), options).folder,
      depth_of_manifests, store, models);
  if (models.empty()) return;
  std::string choices;
  for (const std::string& model : models) choices += (choices.empty() ? "" : ", or ") + model;
  fail(EINVAL, "{} belongs to Ollama's store, where each model is one blob; use {}", folder.path(),
       choices);
}

}  // namespace stfs
