#include "client/gpu_check/relay.h"

#include "base/file_names.h"
#include "client/gpu_check/command.h"
#include "gpu/service/service.h"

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

}  // namespace

RelayedFolder::RelayedFolder(const std::string& source) : SourceFolder(source, {}) {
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

RelayedFolder::~RelayedFolder() {
  channel_.stop_sending();
  relay_->wait();
}

void RelayedFolder::ioctl(const std::string& path, unsigned command, stfs_head& head) const {
  Call call{command};
  gpu::set_field(call.name, path);
  std::memcpy(call.argument.data(), &head, _IOC_SIZE(command));
  channel_.send(call);
  if (!channel_.receive(call)) fail(EPIPE, "the relay died");
  std::memcpy(&head, call.argument.data(), _IOC_SIZE(command));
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
