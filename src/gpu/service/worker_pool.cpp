#include "gpu/service/worker_pool.h"

#include "gpu/undo.h"

namespace stfs::gpu {
namespace {

Failure shutdown_failure() {
  return {ESHUTDOWN, "the mount is being unmounted"};
}

}  // namespace

WorkerPool::Key WorkerPool::key_of(const Assignment& assignment) {
  return {std::to_array(assignment.gpu.bytes), assignment.uid};
}

void WorkerPool::with_lane(const Assignment& assignment, const std::stop_token& stop,
                           FunctionRef<void(Lane&)> use) {
  Lanes taken;
  Station& station = wait_for_turn(key_of(assignment), stop);
  const Undo on_return([&] { give_back(station, taken); });
  take_lane(station, assignment, taken);
  use(taken.front());
}

WorkerPool::Station& WorkerPool::wait_for_turn(const Key& key, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!janitor_.joinable()) {
    janitor_ = std::jthread([this](const std::stop_token& end) { end_idle_workers(end); });
  }
  Station& station = stations_[key];
  const auto place = station.waiting.insert(station.waiting.end(), std::this_thread::get_id());
  const bool is_our_turn = changed_.wait(lock, stop, [&] {
    return is_closed_ || (place == station.waiting.begin() && station.busy < most_lanes);
  });
  station.waiting.erase(place);
  changed_.notify_all();
  if (is_closed_) throw shutdown_failure();
  if (!is_our_turn) fail(EINTR, "interrupted while waiting for the GPU");
  ++station.busy;
  return station;
}

void WorkerPool::take_lane(Station& station, const Assignment& assignment, Lanes& taken) {
  Lanes of_dead_worker;
  std::shared_ptr<WorkerProcess> dead_worker;
  std::shared_ptr<WorkerProcess> worker;
  {
    const std::lock_guard lock(mutex_);
    if (is_closed_) throw shutdown_failure();
    worker = station.worker.lock();
    if (!worker || !worker->is_running()) {
      of_dead_worker.swap(station.idle);
      dead_worker = std::exchange(worker, nullptr);
      station.worker = worker = std::make_shared<WorkerProcess>(worker_command_, assignment);
    }
    if (!station.idle.empty()) return taken.splice(taken.end(), station.idle, station.idle.begin());
  }
  taken.emplace_back(std::move(worker), options_.timeout);
  const std::lock_guard lock(mutex_);
  station.device = taken.front().device();
}

void WorkerPool::give_back(Station& station, Lanes& taken) {
  const std::lock_guard lock(mutex_);
  if (!taken.empty() && taken.front().worker().is_running()) {
    station.idle.splice(station.idle.begin(), taken);
  }
  --station.busy;
  station.last_used = Clock::now();
  if (!station.waiting.empty()) changed_.notify_all();
}

void WorkerPool::report(const Assignment& assignment, stfs_gpu_device& device) {
  std::shared_ptr<WorkerProcess> worker;
  const std::lock_guard lock(mutex_);
  const auto found = stations_.find(key_of(assignment));
  if (found == stations_.end()) return;
  const Station& station = found->second;
  device.requests = station.requests();
  worker = station.worker.lock();
  if (!worker || !worker->is_running()) return;
  device.is_running = 1;
  device.driver_version = station.device.driver_version;
  device.pinned_bytes =
      (station.idle.size() + station.busy) * Ring::usual_slot_count() * Ring::slot_size;
  set_field(device.name, field_text(station.device.name));
}

void WorkerPool::release(const Assignment& assignment) {
  Lanes ending;
  const std::lock_guard lock(mutex_);
  const auto found = stations_.find(key_of(assignment));
  if (found == stations_.end()) return;
  if (const size_t requests = found->second.requests(); requests > 0) {
    fail(EBUSY, "the GPU worker still has {} of your requests", requests);
  }
  ending.swap(found->second.idle);
  stations_.erase(found);
}

void WorkerPool::close() {
  Lanes ending;
  std::vector<std::shared_ptr<WorkerProcess>> in_use;
  {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    for (auto& [key, station] : stations_) {
      ending.splice(ending.end(), station.idle);
      if (auto worker = station.busy > 0 ? station.worker.lock() : nullptr) {
        in_use.push_back(std::move(worker));
      }
    }
    changed_.notify_all();
  }
  // They might be stuck in the driver, and an unmount should not wait to find out.
  for (const auto& worker : in_use) worker->abandon(shutdown_failure());
}

void WorkerPool::end_idle_workers(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !stations_.empty(); }) && !stop.stop_requested()) {
    // A station that is busy now cannot be due before this.
    Clock::time_point next = Clock::now() + options_.idle;
    Lanes ending;
    for (auto entry = stations_.begin(); entry != stations_.end();) {
      Station& station = entry->second;
      const Clock::time_point due = station.last_used + options_.idle;
      if (station.requests() == 0 && due <= Clock::now()) {
        ending.splice(ending.end(), station.idle);
        entry = stations_.erase(entry);
      } else {
        if (station.requests() == 0) next = std::min(next, due);
        ++entry;
      }
    }
    lock.unlock();
    ending.clear();
    lock.lock();
    changed_.wait_until(lock, stop, next, [] { return false; });
  }
}

}  // namespace stfs::gpu
