// The one instance of a class in a process.
#pragma once

#include <pthread.h>

#include <new>

namespace stfs {

// It is never destroyed, since threads may outlive `main`. The child of a fork has none of those
// threads, and so starts with a fresh instance. Making a T must not throw or allocate.
template <class T>
T& process_wide() {
  alignas(T) static char storage[sizeof(T)];
  static T* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { new (storage) T(); });
    return new (storage) T();
  }();
  return *instance;
}

}  // namespace stfs
