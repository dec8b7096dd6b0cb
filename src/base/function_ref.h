// A borrowed callable, for parameters on hot paths: unlike std::function it never allocates.
#pragma once

#include <type_traits>
#include <utility>

namespace stfs {

template <class Signature>
class FunctionRef;

template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Callable>
  requires std::is_invocable_r_v<Result, const Callable&, Args...> FunctionRef(
      const Callable& callable)
      : callable_(&callable), call_([](const void* self, Args... args) -> Result {
          return (*static_cast<const Callable*>(self))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace stfs
