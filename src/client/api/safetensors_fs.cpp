// The functions of safetensors_fs.h. This is where exceptions become errno.
#include <climits>

#include "client/cuda/copy.h"
#include "client/folders.h"
#include "gpu/cuda/driver.h"
#include "runtime/cancellation.h"

// NOLINTNEXTLINE(readability-identifier-naming)
struct stfs_model {
  std::unique_ptr<stfs::client::ModelAccess> folder;
};

namespace {

using namespace stfs;

bool is_set(const volatile int* flag) {
  return flag != nullptr && __atomic_load_n(flag, __ATOMIC_RELAXED) != 0;
}

// `work` gives the whole result. A failure leaves only its head.
template <class Result, class Work>
int deliver(Result* out, const volatile int* cancel, const Work& work) noexcept {
  Result result{};
  try {
    const Cancellation cancellation([cancel] { return is_set(cancel); });
    result = work();
  } catch (const std::exception& error) {
    result.head = gpu::failure_head(error);
  }
  if (out != nullptr) *out = result;
  return result.head.error;
}

template <class Work>
int deliver_head(stfs_head* head, const volatile int* cancel, const Work& work) noexcept {
  stfs_report report;
  deliver(&report, cancel, [&] {
    work();
    return stfs_report{.head = gpu::success_head()};
  });
  if (head != nullptr) *head = report.head;
  return report.head.error;
}

template <class T>
T* required(T* pointer, const char* what = "path") {
  if (pointer == nullptr) fail(EINVAL, "the {} is null", what);
  return pointer;
}

stfs_report copy_checked(const client::ModelAccess& folder, const stfs_target* targets,
                         size_t count, const stfs_route& route) {
  if (targets == nullptr && count > 0) fail(EINVAL, "the targets are null");
  if (count > INT_MAX) fail(E2BIG, "{} targets are too many for one call", count);
  if (const auto number = load<unsigned>(&route); number > STFS_ROUTE_LOCAL)
    fail(EINVAL, "there is no route {}", number);
  return client::copy(folder, {targets, count}, route);
}

}  // namespace

int stfs_copy(const char* folder, const stfs_target* targets, size_t count, stfs_route route,
              const volatile int* cancel, stfs_report* report) {
  return deliver(report, cancel, [&] {
    return copy_checked(*client::open_folder(required(folder), ""), targets, count, route);
  });
}

int stfs_describe(const char* path, stfs_info* info) {
  return deliver(info, nullptr, [&] { return client::MountedFolder(required(path)).describe(""); });
}

int stfs_worker(const char* folder, int ordinal, uint32_t action, stfs_gpu_device* device) {
  return deliver(device, nullptr, [&] {
    const client::MountedFolder mount(required(folder));
    stfs_gpu_device request{.gpu = gpu::Device(ordinal).uuid(), .action = action};
    mount.ask("", STFS_IOC_GPU_DEVICE, request.head);
    return request;
  });
}

int stfs_model_open(const char* source, const char* options, const volatile int* cancel,
                    stfs_model** model, stfs_head* head) {
  return deliver_head(head, cancel, [&] {
    *required(model, "model") = nullptr;
    auto folder = client::open_folder(required(source), options != nullptr ? options : "");
    *model = new stfs_model{std::move(folder)};
  });
}

void stfs_model_close(stfs_model* model) {
  delete model;
}

int stfs_model_is_mounted(const stfs_model* model) {
  return model != nullptr && dynamic_cast<client::MountedFolder*>(model->folder.get()) != nullptr;
}

int stfs_model_describe(const stfs_model* model, const char* path, stfs_info* info) {
  return deliver(info, nullptr,
                 [&] { return required(model, "model")->folder->describe(required(path)); });
}

int stfs_model_read(const stfs_model* model, const char* path, void* buffer, uint64_t* size,
                    stfs_head* head) {
  return deliver_head(head, nullptr, [&] {
    const ContentPtr file = required(model, "model")->folder->open(required(path), std::nullopt);
    const uint64_t room = std::exchange(*required(size, "size"), file->size());
    if (buffer == nullptr) return;
    if (room < file->size()) fail(ERANGE, "{} has {} bytes, not {}", path, file->size(), room);
    file->read(0, {static_cast<std::byte*>(buffer), file->size()});
  });
}

int stfs_model_copy(const stfs_model* model, const stfs_target* targets, size_t count,
                    stfs_route route, const volatile int* cancel, stfs_report* report) {
  return deliver(report, cancel, [&] {
    return copy_checked(*required(model, "model")->folder, targets, count, route);
  });
}
