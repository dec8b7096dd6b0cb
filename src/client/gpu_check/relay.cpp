// In place of a mount, where there is no FUSE: the ioctls' structs go over a socket to the daemon's
// own handler, in another process.
#include "client/gpu_check/command.h"

#include <optional>

#include "base/child_process.h"
#include "base/file_names.h"
#include "client/folders.h"
#include "gpu/service/service.h"
#include "gpu/worker/protocol.h"

namespace stfs::gpu_check {
namespace {

constexpr int relay_descriptor = 3;

// A call comes back with the reply over the start of the struct, as the kernel would leave it.
struct Call {
  unsigned command;
  char name[max_name_length + 1];  // In the root; empty for the root itself.
  std::array<std::byte, sizeof(stfs_gpu_batch)> argument;
};

gpu::Reply answer(const Tree& tree, gpu::Service& service, const Call& call) {
  const gpu::Caller caller{getuid(), getgid(), true};
  try {
    const std::string_view name = gpu::field_text(call.name);
    const Inode inode = name.empty() ? Tree::root : tree.lookup(Tree::root, name).inode;
    const Bytes input = std::span(call.argument).first(_IOC_SIZE(call.command));
    return service.run(caller, service.accept(caller, inode, call.command, input));
  } catch (const std::exception& error) {
    return gpu::Reply(gpu::failure_head(error));
  }
}

// For one thread at a time, although the contents that it opens are safe from any thread.
class RelayedFolder final : public client::SourceFolder {
 public:
  explicit RelayedFolder(const std::string& source) : SourceFolder(source, {}) {
    {
      const Descriptor other_end = channel_.connect();
      const ChildProcess::Inherited socket{other_end.get(), relay_descriptor};
      relay_.emplace(own_program,
                     std::vector<std::string>{"safetensors-fs", "gpu-check", relay_flag, source},
                     std::span(&socket, 1));
    }
    // The source may be removed once the relay has it open.
    if (char ready = 0; !channel_.receive(ready)) fail(EPIPE, "the relay did not start");
  }

  ~RelayedFolder() override {
    channel_.stop_sending();
    relay_->wait();
  }

 private:
  void ioctl(const std::string& path, unsigned command, stfs_head& head) const override {
    Call call{command};
    gpu::set_field(call.name, path);
    std::memcpy(call.argument.data(), &head, _IOC_SIZE(command));
    channel_.send(call);
    if (!channel_.receive(call)) fail(EPIPE, "the relay died");
    std::memcpy(&head, call.argument.data(), _IOC_SIZE(command));
  }

  gpu::Channel channel_;
  std::optional<ChildProcess> relay_;
};

}  // namespace

std::unique_ptr<client::ModelAccess> open_relayed(const std::string& source) {
  return std::make_unique<RelayedFolder>(source);
}

int run_relay(const std::string& source) {
  const gpu::Channel channel((Descriptor(relay_descriptor)));
  const Tree tree(source, {});
  gpu::Service service(tree, {}, {"safetensors-fs", "gpu-check", worker_flag});
  channel.send('\0');
  for (Call call; channel.receive(call);) {
    const gpu::Reply reply = answer(tree, service, call);
    std::ranges::copy(reply.bytes(), call.argument.begin());
    channel.send(call);
  }
  return EXIT_SUCCESS;
}

}  // namespace stfs::gpu_check
