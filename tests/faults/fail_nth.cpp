// Preloaded into a program, it makes the Nth call of one kind fail. The test steers it through
// the file $STFS_FAULTS, which both map; support/faults.py has the other side.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace {

enum class Kind : int64_t { read, mapping, allocation };

struct Controls {
  std::atomic<Kind> kind;
  std::atomic<int64_t> countdown;  // The call that takes it from 1 to 0 fails.
  std::atomic<int64_t> stray_replies;
  std::atomic<int64_t> calls_after_fork;  // Of that kind, in the child.
};

Controls* controls = nullptr;
bool is_child_of_fork = false;

bool fails(Kind kind, int error) {
  if (controls == nullptr || controls->kind != kind) return false;
  if (is_child_of_fork) ++controls->calls_after_fork;
  if (controls->countdown-- != 1) return false;
  errno = error;
  return true;
}

template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

using Main = int (*)(int, char**, char**);
Main real_main = nullptr;

// What comes before main is the loader's business: no program can answer a failure there.
int connect_and_run(int argc, char** argv, char** environment) {
  const char* path = std::getenv("STFS_FAULTS");
  if (path == nullptr) std::abort();
  const int file = open(path, O_RDWR | O_CLOEXEC);
  controls = static_cast<Controls*>(
      mmap(nullptr, sizeof(Controls), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  close(file);
  pthread_atfork(nullptr, nullptr, [] { is_child_of_fork = true; });
  unsetenv("LD_PRELOAD");  // fusermount3 is not under test.
  return real_main(argc, argv, environment);
}

}  // namespace

// NOLINTBEGIN: the C library and the ABI chose these names and signatures.
extern "C" {

int __libc_start_main(Main main, int argc, char** argv, void* init, void* fini, void* loader_fini,
                      void* stack) {
  real_main = main;
  return original<decltype(__libc_start_main)>("__libc_start_main")(connect_and_run, argc, argv,
                                                                    init, fini, loader_fini, stack);
}

ssize_t pread64(int file, void* out, size_t size, off64_t offset) {
  static auto* const next = original<decltype(pread64)>("pread64");
  return fails(Kind::read, EIO) ? -1 : next(file, out, size, offset);
}

void* mmap64(void* address, size_t size, int protection, int flags, int file,
             off64_t offset) noexcept {
  if (fails(Kind::mapping, ENOMEM)) return MAP_FAILED;
  return mmap(address, size, protection, flags, file, offset);
}

// The kernel gives ENOENT for a reply to a request that it does not know, such as a second one.
ssize_t writev(int file, const iovec* parts, int count) {
  static auto* const next = original<decltype(writev)>("writev");
  const ssize_t written = next(file, parts, count);
  if (written < 0 && errno == ENOENT && controls != nullptr) ++controls->stray_replies;
  return written;
}

#ifndef STFS_SANITIZER_OWNS_MALLOC

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept {
  return fails(Kind::allocation, ENOMEM) ? nullptr : __libc_malloc(size);
}

void* calloc(size_t count, size_t size) noexcept {
  return fails(Kind::allocation, ENOMEM) ? nullptr : __libc_calloc(count, size);
}

void* realloc(void* block, size_t size) noexcept {
  return fails(Kind::allocation, ENOMEM) ? nullptr : __libc_realloc(block, size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return fails(Kind::allocation, ENOMEM) ? nullptr : __libc_memalign(alignment, size);
}

#endif

}  // extern "C"

#ifdef STFS_SANITIZER_OWNS_MALLOC

// The C libraries' own allocations then never fail, but a leak or a second free is noticed.
void* operator new(size_t size) {
  static auto* const next = original<void*(size_t)>("_Znwm");
  return fails(Kind::allocation, ENOMEM) ? throw std::bad_alloc() : next(size);
}

void* operator new[](size_t size) {
  static auto* const next = original<void*(size_t)>("_Znam");
  return fails(Kind::allocation, ENOMEM) ? throw std::bad_alloc() : next(size);
}

#endif
// NOLINTEND
