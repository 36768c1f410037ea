#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace paceline {

// One of NVIDIA's libraries, loaded at run time so that nothing needs CUDA to start. Their functions return 0 for
// success. It stays loaded, as torch uses it too.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw std::runtime_error("cannot load " + path);
  }

  // The function's status, or -1 if this version of the library lacks it.
  template <typename... Arguments>
  int Try(const char* function, Arguments... arguments) const {
    auto* call = reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, function));
    return call == nullptr ? -1 : call(arguments...);
  }

  template <typename... Arguments>
  void Call(const char* function, Arguments... arguments) const {
    if (const int status = Try(function, arguments...); status != 0)
      throw std::runtime_error(std::string(function) + " failed with status " + std::to_string(status));
  }

 private:
  void* handle_;
};

}  // namespace paceline
