#pragma once

#include <cfenv>

namespace metalloid {

/// For its lifetime, the thread rounds to nearest, keeps subnormals and traps on nothing. A caller's own modes would
/// otherwise change the values that we compute on its thread.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_ = {};
};

}  // namespace metalloid
