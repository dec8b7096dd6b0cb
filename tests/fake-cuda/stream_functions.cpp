// Streams, events and copies.
#include <algorithm>
#include <cstring>

#include "base/checked.h"
#include "fake-cuda/state.h"

using namespace fake_cuda;

namespace {

template <class T>
T& known(std::list<T>& all, T* wanted) {
  require(std::ranges::any_of(all, [&](const T& each) { return &each == wanted; }),
          "there is no such stream or event");
  require(wanted->context == current_context(), "it belongs to another context");
  return *wanted;
}

CUstream_st& stream_for(CUstream stream) {
  if (stream != nullptr) return known(state().streams, stream);
  return state().default_streams[current_context()->device];
}

void finish(CUstream_st& stream) {
  stream.run_until(stream.end());
}

void require_pinned(const void* start, size_t length) {
  const auto* bytes = static_cast<const std::byte*>(start);
  const auto holds_it = [&](const auto& range) {
    return stfs::fits_inside(bytes - range.first, length, range.second);
  };
  require(std::ranges::any_of(state().pinned, holds_it), "the source is not pinned");
}

std::byte* device_bytes(CUdeviceptr address, size_t length) {
  std::byte* bytes = state().memory.bytes_at(address, length);
  require(state().memory.find(address)->device == current_context()->device,
          "the memory is another device's");
  return bytes;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return call(__func__, [&] {
    require(flags == CU_STREAM_NON_BLOCKING, "the stand-in has only non-blocking streams");
    *stream = &state().streams.emplace_back(CUstream_st{current_context()});
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return call(__func__, [&] {
    const bool was_idle = known(state().streams, stream).queue.empty();
    for (CUevent_st& event : state().events) {
      if (event.stream == stream) event.stream = nullptr;
    }
    state().streams.remove_if([&](const CUstream_st& each) { return &each == stream; });
    require(was_idle, "nobody waited for the stream's work");
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return call(__func__, [&] { finish(stream_for(stream)); });
}

CUresult cuCtxSynchronize() {
  return call(__func__, [&] {
    finish(stream_for(nullptr));
    for (CUstream_st& stream : state().streams) {
      if (stream.context == current_context()) finish(stream);
    }
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return call(__func__,
              [&] { *event = &state().events.emplace_back(CUevent_st{current_context()}); });
}

CUresult cuEventDestroy(CUevent event) {
  return call(__func__, [&] {
    known(state().events, event);
    state().events.remove_if([&](const CUevent_st& each) { return &each == event; });
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return call(__func__, [&] {
    known(state().events, event).stream = &stream_for(stream);
    event->position = event->stream->end();
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return call(__func__, [&] {
    if (known(state().events, event).stream != nullptr) event->stream->run_until(event->position);
  });
}

// Queued work checks its memory again when it runs, which catches an early close or free.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t length, CUstream stream) {
  return call(__func__, [&] {
    require_pinned(from, length);
    device_bytes(to, length);
    if (has_trait("discard")) return;
    stream_for(stream).queue.emplace_back([=] {
      require_pinned(from, length);
      std::memcpy(device_bytes(to, length), from, length);
    });
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t length, CUstream stream) {
  return call(__func__, [&] {
    device_bytes(to, length);
    device_bytes(from, length);
    stream_for(stream).queue.emplace_back(
        [=] { std::memcpy(device_bytes(to, length), device_bytes(from, length), length); });
  });
}

// Like the real one, it returns before the memory is set.
CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t length) {
  return call(__func__, [&] {
    device_bytes(to, length);
    stream_for(nullptr).queue.emplace_back(
        [=] { std::memset(device_bytes(to, length), value, length); });
  });
}

// Like the real one, it returns once it has taken a copy of pageable memory.
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t length) {
  return call(__func__, [&] {
    finish(stream_for(nullptr));
    device_bytes(to, length);
    stream_for(nullptr).queue.emplace_back(
        [to, staged = std::string(static_cast<const char*>(from), length)] {
          std::memcpy(device_bytes(to, staged.size()), staged.data(), staged.size());
        });
  });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t length) {
  return call(__func__, [&] {
    finish(stream_for(nullptr));
    std::memcpy(to, device_bytes(from, length), length);
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
