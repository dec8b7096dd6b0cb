#include "client/cuda/copy.h"

#include "client/cuda/routes.h"
#include "client/model_access.h"

namespace stfs::client {
namespace {

// Whether the daemon cannot reach our memory, so that the local route should be tried instead.
// A worker that dies or hangs does not count: the user should hear of that.
bool rules_out_daemon(int error) {
  switch (error) {
    case EPERM:
    case EOPNOTSUPP:
    case ENODEV:
    case EBUSY:
    case gpu::error_no_driver:
    case gpu::error_handle:
    case gpu::error_device_full:
    case gpu::error_cuda: return true;
    default: return false;
  }
}

void require_exportable(const Destinations& destinations) {
  for (const auto& [context, list] : destinations.by_context()) {
    for (const Destination& destination : list) {
      if (destination.allocation->is_exportable) continue;
      throw gpu::Failure(EOPNOTSUPP,
                         "the direct route cannot reach managed memory, a pool or an expandable "
                         "segment; the staged route can",
                         0, static_cast<int>(destination.index));
    }
  }
}

class Router {
 public:
  Router(const ModelAccess& folder, stfs_route route) : folder_(folder), asked_(route) {}

  void copy_in_context(CUcontext context, std::span<const Destination> destinations) {
    const gpu::ContextScope scope(context);
    // A caching allocator hands memory out again while kernels that use it are still queued.
    gpu::driver().context_wait();
    if (asked_ != STFS_ROUTE_AUTO) return take(asked_, destinations);

    std::vector<Destination> exportable;
    std::vector<Destination> others;
    for (const Destination& destination : destinations) {
      (destination.allocation->is_exportable ? exportable : others).push_back(destination);
    }
    take_or_fall_back(STFS_ROUTE_DIRECT, exportable);
    take_or_fall_back(STFS_ROUTE_STAGED, others);
  }

  const stfs_report& report() const { return report_; }

 private:
  void take(stfs_route route, std::span<const Destination> destinations) {
    if (destinations.empty()) return;
    const Job job{folder_, destinations};
    if (route == STFS_ROUTE_DIRECT) {
      copy_direct(job);
      report_.direct_bytes += job.bytes();
    } else if (route == STFS_ROUTE_STAGED) {
      copy_staged(job);
      report_.staged_bytes += job.bytes();
    } else {
      copy_local(job);
      report_.local_bytes += job.bytes();
    }
    report_.head.done += job.bytes();
  }

  void take_or_fall_back(stfs_route route, std::span<const Destination> destinations) {
    try {
      take(route, destinations);
    } catch (const Error& error) {
      if (!rules_out_daemon(error.code())) throw;
      gpu::set_field(report_.head.message, error.what());
      take(STFS_ROUTE_LOCAL, destinations);
    }
  }

  const ModelAccess& folder_;
  stfs_route asked_;
  stfs_report report_{.head = gpu::success_head()};
};

}  // namespace

stfs_report copy(const ModelAccess& folder, std::span<const stfs_target> targets,
                 stfs_route route) {
  const std::optional<Error> refusal = check_files(folder, targets);
  const Destinations destinations(targets);
  if (route == STFS_ROUTE_DIRECT) require_exportable(destinations);
  const bool has_work = !destinations.by_context().empty();
  if (refusal && has_work && (route == STFS_ROUTE_DIRECT || route == STFS_ROUTE_STAGED))
    throw Error(*refusal);
  Router router(folder, refusal ? STFS_ROUTE_LOCAL : route);
  for (const auto& [context, list] : destinations.by_context())
    router.copy_in_context(context, list);
  stfs_report report = router.report();
  if (refusal && has_work && route == STFS_ROUTE_AUTO)
    gpu::set_field(report.head.message, refusal->what());
  return report;
}

}  // namespace stfs::client
