#include "gpu/service/service.h"

#include "base/scope_guard.h"
#include "runtime/cancellation.h"

namespace stfs::gpu {
namespace {

Failure shutdown_failure() {
  return {ESHUTDOWN, "the mount is being unmounted"};
}

}  // namespace

Service::Key Service::key_of(const Assignment& assignment) {
  return {std::to_array(assignment.gpu.bytes), assignment.uid};
}

// Waits for a lane, in order of arrival, and lends it to `use`. The wait can be cancelled.
void Service::with_lane(const Assignment& assignment, FunctionRef<void(Lane&)> use) {
  Lanes taken;
  GpuState& state = wait_for_turn(key_of(assignment));
  const ScopeGuard on_return([&] { give_back(state, taken); });
  take_lane(state, assignment, taken);
  use(taken.front());
}

Service::GpuState& Service::wait_for_turn(const Key& key) {
  std::unique_lock lock(mutex_);
  idle_timer_.arm(options_.idle);
  GpuState& state = states_[key];
  const auto place = state.waiting.insert(state.waiting.end(), std::this_thread::get_id());
  const ScopeGuard leave_the_queue([&] {
    state.waiting.erase(place);
    changed_.notify_all();
  });
  Cancellation::wait(changed_, lock, [&] {
    return is_closed_ || (place == state.waiting.begin() && state.busy < most_lanes);
  });
  if (is_closed_) throw shutdown_failure();
  ++state.busy;
  return state;
}

void Service::take_lane(GpuState& state, const Assignment& assignment, Lanes& taken) {
  Lanes of_dead_worker;
  std::shared_ptr<WorkerProcess> dead_worker;
  std::shared_ptr<WorkerProcess> worker;
  {
    const std::lock_guard lock(mutex_);
    if (is_closed_) throw shutdown_failure();
    worker = state.worker.lock();
    if (!worker || !worker->is_running()) {
      of_dead_worker.swap(state.idle);
      dead_worker = std::exchange(worker, nullptr);
      state.worker = worker = std::make_shared<WorkerProcess>(worker_command_, assignment);
    }
    if (!state.idle.empty()) return taken.splice(taken.end(), state.idle, state.idle.begin());
  }
  taken.emplace_back(std::move(worker), options_.timeout);
  const std::lock_guard lock(mutex_);
  state.device = taken.front().device();
}

void Service::give_back(GpuState& state, Lanes& taken) {
  const std::lock_guard lock(mutex_);
  if (!taken.empty() && taken.front().worker().is_running()) {
    state.idle.splice(state.idle.begin(), taken);
  }
  --state.busy;
  state.last_used = Clock::now();
  if (!state.waiting.empty()) changed_.notify_all();
}

// A release returns when the worker is gone.
stfs_gpu_device Service::control(const Caller& caller, stfs_gpu_device device) {
  const Assignment assignment{device.gpu, caller.uid, caller.gid};
  if (device.action == STFS_DEVICE_START) with_lane(assignment, [](Lane&) {});
  Lanes ending;
  std::shared_ptr<WorkerProcess> worker;
  const std::lock_guard lock(mutex_);
  const auto found = states_.find(key_of(assignment));
  if (found == states_.end()) return device;
  GpuState& state = found->second;
  device.requests = state.requests();
  if (device.action == STFS_DEVICE_RELEASE) {
    if (device.requests > 0)
      fail(EBUSY, "the GPU worker still has {} of your requests", device.requests);
    ending.swap(state.idle);
    states_.erase(found);
    return device;
  }
  worker = state.worker.lock();
  if (!worker || !worker->is_running()) return device;
  device.is_running = 1;
  device.driver_version = state.device.driver_version;
  device.pinned_bytes = state.device.pins_rings * (state.idle.size() + state.busy) *
                        Ring::usual_slot_count() * Ring::slot_size;
  set_field(device.name, field_text(state.device.name));
  return device;
}

void Service::close() {
  Lanes ending;
  std::vector<std::shared_ptr<WorkerProcess>> in_use;
  {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    for (auto& [key, state] : states_) {
      ending.splice(ending.end(), state.idle);
      if (auto worker = state.busy > 0 ? state.worker.lock() : nullptr) {
        in_use.push_back(std::move(worker));
      }
    }
    changed_.notify_all();
  }
  // Workers might be stuck in the driver, and an unmount should not wait to find out.
  for (const auto& worker : in_use) worker->abandon(shutdown_failure());
}

void Service::end_idle_workers() noexcept {
  Lanes ending;
  const std::lock_guard lock(mutex_);
  // A worker that is busy now cannot reach the idle limit any sooner than this.
  Clock::duration next = options_.idle;
  for (auto entry = states_.begin(); entry != states_.end();) {
    GpuState& state = entry->second;
    const Clock::duration left = state.last_used + options_.idle - Clock::now();
    if (state.requests() == 0 && left.count() <= 0) {
      ending.splice(ending.end(), state.idle);
      entry = states_.erase(entry);
    } else {
      if (state.requests() == 0) next = std::min(next, left);
      ++entry;
    }
  }
  if (!states_.empty()) idle_timer_.try_to_arm(next);  // Or else the next request arms it.
}

Request Service::accept(const Caller& caller, Inode inode, unsigned command, Bytes input) const {
  // First, so that not even the choice of an error tells others anything. INFO needs no check:
  // it says no more than the attributes of a file that the caller has open.
  if (is_gpu_command(command)) {
    if (!caller.is_owner_or_root) fail(EPERM, "GPU commands are for the mount's owner and root");
    if (!options_.is_enabled) fail(EOPNOTSUPP, "this was mounted with gpu=off");
  }
  return parse_request(tree_, inode, command, input);
}

bool Service::may_wait(const Request& request) {
  if (const auto* copy = std::get_if<CopyRequest>(&request)) return copy->done < copy->total;
  const auto* device = std::get_if<stfs_gpu_device>(&request);
  return device != nullptr && device->action != STFS_DEVICE_STATUS;
}

Reply Service::run(const Caller& caller, const Request& request) noexcept {
  const auto* copying = std::get_if<CopyRequest>(&request);
  try {
    if (copying != nullptr) return Reply(copy(caller, *copying));
    if (const auto* info = std::get_if<stfs_info>(&request)) return Reply(*info);
    return Reply(control(caller, std::get<stfs_gpu_device>(request)));
  } catch (const std::exception& error) {
    stfs_head head = failure_head(error);
    if (copying != nullptr) head.done = copying->done;
    return Reply(head);
  }
}

stfs_head Service::copy(const Caller& caller, const CopyRequest& request) {
  stfs_head head = success_head(request.done);
  if (head.done < request.total) {
    with_lane({request.gpu, caller.uid, caller.gid},
              [&](Lane& lane) { head.done = lane.copy(request); });
  }
  if (head.done < request.total) {
    head.error = EINTR;
    set_field(head.message, "interrupted; send the same struct again to go on");
  }
  return head;
}

}  // namespace stfs::gpu
