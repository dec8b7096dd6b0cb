#include "gpu/service/lane.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "base/checked.h"

namespace stfs::gpu {
namespace {

using namespace std::chrono_literals;

// A worker that ends by itself gives an errno as its status.
Failure death_with(int status) {
  return {error_worker_died,
          "the GPU worker died: " + (WIFSIGNALED(status)
                                         ? std::string(strsignal(WTERMSIG(status)))
                                         : std::generic_category().message(WEXITSTATUS(status)))};
}

// A transfer for each item, less what an earlier attempt has done.
std::vector<Transfer> transfers_of(const CopyRequest& request, std::span<const Window> windows) {
  std::vector<Transfer> transfers;
  uint64_t to_skip = request.done;
  for (const CopyRequest::Item& item : request.items) {
    const Window window = item.length > 0 ? windows[item.handle] : Window{};
    if (item.length > 0 && !fits_inside(item.device_offset, item.length, window.size)) {
      throw Failure(error_outside_allocation,
                    fmt::format("{} bytes at offset {} do not fit an allocation of {}", item.length,
                                item.device_offset, window.size),
                    0, static_cast<int>(transfers.size()));
    }
    const uint64_t skipped = std::min(to_skip, item.length);
    to_skip -= skipped;
    transfers.push_back({item.content.get(), item.file_offset + skipped, item.length - skipped,
                         window.address + item.device_offset + skipped, item.handle});
  }
  return transfers;
}

int first_item_with(const CopyRequest& request, size_t handle) {
  const auto item = std::ranges::find_if(request.items, [&](const CopyRequest::Item& candidate) {
    return candidate.length > 0 && candidate.handle == handle;
  });
  return item == request.items.end() ? no_item : static_cast<int>(item - request.items.begin());
}

}  // namespace

WorkerProcess::WorkerProcess(const std::vector<std::string>& command,
                             const Assignment& assignment) {
  const Descriptor other_end = control_.connect();
  control_.set_timeout(2s);
  control_.send(assignment);
  const ChildProcess::Inherited socket{other_end.get(), control_descriptor};
  child_.emplace(own_program, command, std::span(&socket, 1));
}

WorkerProcess::~WorkerProcess() {
  control_.stop_sending();
  try {
    char nothing = 0;
    control_.receive(nothing);
  } catch (const std::exception&) {
    // The worker is stuck, and about to be killed.
  }
}

void WorkerProcess::add_lane(int socket, int ring) const {
  control_.send(NewLane{}, std::array{socket, ring});
}

Failure WorkerProcess::abandon(const std::optional<Failure>& cause) {
  const std::lock_guard lock(mutex_);
  const int status = child_->end(SIGKILL);
  if (!cause_) cause_ = cause ? *cause : death_with(status);
  return *cause_;
}

// Whatever goes wrong with a message, we no longer know what the worker is doing.
template <class Talk>
void Lane::talk(const Talk& talk) {
  try {
    talk();
  } catch (const std::exception& error) {
    std::optional<Failure> cause;
    try {
      if (code_of(error) == ETIMEDOUT) {
        cause.emplace(
            ETIMEDOUT,
            fmt::format("the GPU worker was killed after {} s without progress", timeout_.count()));
      } else if (code_of(error) != EPIPE && code_of(error) != ECONNRESET) {
        cause.emplace(error, no_item);
      }
    } catch (const std::bad_alloc&) {
      // Killing the worker matters more than telling why.
    }
    throw worker_->abandon(cause);
  }
}

Lane::Lane(std::shared_ptr<WorkerProcess> worker, std::chrono::seconds timeout)
    : worker_(std::move(worker)), timeout_(timeout) {
  {
    const Descriptor other_end = channel_.connect();
    channel_.set_timeout(timeout);
    talk([&] { worker_->add_lane(other_end.get(), ring_.descriptor()); });
  }
  const Answer answer = listen();
  // Nothing was written, so the worker's other lanes can go on.
  if (answer.kind == Answer::Kind::failed) throw Failure(answer.failure);
  expect(answer, Answer::Kind::ready);
  device_ = answer.device;
}

uint64_t Lane::copy(const CopyRequest& request) {
  const Answer opened = open(request);
  uint64_t sent = 0;
  try {
    sent = pump(transfers_of(request, opened.windows), ring_, *this, Reads::run_to_their_end);
  } catch (...) {
    close();
    throw;
  }
  close();
  return request.done + sent;
}

Answer Lane::open(const CopyRequest& request) {
  Order order{.kind = Order::Kind::open, .count = request.handles.size()};
  std::ranges::copy(request.handles, order.handles.begin());
  tell(order);
  const Answer answer = listen();
  if (answer.kind == Answer::Kind::refused) {
    throw Failure(Failure(answer.failure), first_item_with(request, answer.failure.item));
  }
  expect(answer, Answer::Kind::opened);
  return answer;
}

void Lane::send(size_t slot, std::span<const Piece> pieces) {
  Order order{Order::Kind::drain, static_cast<uint32_t>(slot), pieces.size()};
  std::ranges::copy(pieces, order.pieces.begin());
  tell(order);
}

size_t Lane::take_back() {
  const Answer answer = listen();
  expect(answer, Answer::Kind::drained);
  return answer.slot;
}

void Lane::close() {
  tell({Order::Kind::close});
  Answer answer = listen();
  while (answer.kind == Answer::Kind::drained) answer = listen();
  expect(answer, Answer::Kind::closed);
}

void Lane::tell(const Order& order) {
  talk([&] { channel_.send(order); });
}

Answer Lane::listen() {
  Answer answer{};
  talk([&] {
    if (!channel_.receive(answer)) fail(EPIPE, "the lane is closed");
  });
  return answer;
}

void Lane::expect(const Answer& answer, Answer::Kind kind) {
  talk([&] {
    if (answer.kind == Answer::Kind::failed) throw Failure(answer.failure);
    if (answer.kind != kind || answer.slot >= ring_.slot_count()) {
      fail(error_cuda, "the GPU worker answered out of turn");
    }
  });
}

}  // namespace stfs::gpu
